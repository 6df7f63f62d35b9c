# The pages stay where they are in the repository. website/hooks.py gathers them, and adds the
# gallery, the reference, the notebooks and the explorer.
site_name: repro
docs_dir: website/assets
use_directory_urls: false
hooks: [website/hooks.py]
extra_css: [style.css]
extra_javascript: [site.js]
extra:
  # With this in the name, the plugin `offline` loads no script of its own from another host.
  polyfills: [in-place-of-iframe-worker.js]

theme:
  name: material
  font: false # it would come from another host
  icon: {logo: material/chart-bell-curve}
  custom_dir: website/overrides
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: white
      accent: blue
      toggle: {icon: material/weather-night, name: Switch to the dark theme}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: black
      accent: light blue
      toggle: {icon: material/weather-sunny, name: Switch to the light theme}
  features: [content.code.copy, navigation.footer, navigation.indexes]

not_in_nav: /repro/ # the sources of the figures

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - admonition
  - attr_list
  - md_in_html
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.arithmatex: {generic: true}
  - toc: {permalink: true, toc_depth: 2}

plugins:
  - search: {separator: '[\s\-,:!=\[\]()"`/.]+'}
  - offline

nav:
  - Start: README.md
  - Explorer: explorer.html
  - The papers:
      - docs/lai.md
      - docs/haas.md
      - docs/beyond.md
      - docs/differences.md
      - docs/running.md
  - Gallery: []
  - Your own work:
      - docs/diagnostics.md
      - docs/estimators.md
      - docs/networks.md
      - docs/infinite-width.md
      - docs/from-neural-tangents.md
      - docs/theory.md
      - docs/adding-a-figure.md
      - docs/batches.md
      - docs/teaching.md
  - Notebooks: []
  - API: []
  - Reference:
      - docs/conventions.md
      - docs/limits.md
      - docs/benchmarks.md
      - docs/architecture.md
      - CHANGELOG.md
