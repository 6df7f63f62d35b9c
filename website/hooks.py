"""Gathers the site's pages for MkDocs. Each keeps the path that it has in the repository."""

import html
import json
import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from latex2mathml.converter import convert
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

from repro import explore, runs

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT))

from website import gallery, links, notebooks, reference  # noqa: E402

_AS_THEY_ARE = (
    "README.md",
    "CHANGELOG.md",
    "LICENSE",
    "CITATION.cff",
    "docs/*.md",
    "notebooks/*.ipynb",
    *(f"figures/{paper}/*.*" for paper in gallery.PAPERS),
)
_NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))


def on_config(config: MkDocsConfig) -> None:
    figures = [
        {
            title: [
                f"figures/{n.replace('.', '/')}.md"
                for n in runs.names()
                if n.startswith(f"{paper}.")
            ]
        }
        for paper, title in gallery.PAPERS.items()
    ]
    sections = {
        "Gallery": ["figures/README.md", "figures/claims.md", *figures],
        "Notebooks": [f"notebooks/{file.stem}.md" for file in _NOTEBOOKS],
        "API": ["docs/api.md", *(f"api/{package}.md" for package in reference.PACKAGES)],
    }
    config.nav = [{k: sections.get(k, pages) for k, pages in item.items()} for item in config.nav]


@cache
def _claims(name: str) -> list[runs.Claim]:
    return runs.load(name, ROOT / "figures").claims()


def _search_worker(files: Files) -> str:
    """A page in a folder may start no worker from a file, but it may from the file's text."""
    (file,) = (f for f in files if re.search(r"workers/search\..*\.js$", f.src_uri))
    return (
        'if (location.protocol === "file:") Worker = class extends Worker { constructor() {\n'
        f"  super(URL.createObjectURL(new Blob([{json.dumps(file.content_string)}])));\n"
        "} };\n"
    )


def _made() -> Iterator[tuple[str, str | bytes]]:
    results = [runs.load(name, ROOT / "figures") for name in runs.names()]
    claims = {result.name: _claims(result.name) for result in results}
    yield "figures/README.md", gallery.index(results, claims)
    yield "figures/claims.md", gallery.claims_page(claims)
    for result in results:
        page = gallery.figure_page(ROOT, result, claims[result.name])
        yield f"figures/{result.name.replace('.', '/')}.md", page
        yield gallery.source_page(result.name), gallery.source(ROOT, result.name)
    for file in _NOTEBOOKS:
        yield from notebooks.files(ROOT, file)
    yield notebooks.wheel(ROOT)
    yield from ((f"api/{package}.md", reference.page(package)) for package in reference.PACKAGES)
    yield "explorer.html", explore.page()


def on_files(files: Files, config: MkDocsConfig) -> None:
    for file in (f for pattern in _AS_THEY_ARE for f in sorted(ROOT.glob(pattern)) if f.is_file()):
        place = file.relative_to(ROOT).as_posix()
        files.append(File.generated(config, place, abs_src_path=str(file)))
    for place, content in [*_made(), (config.extra["polyfills"][0], _search_worker(files))]:
        files.append(File.generated(config, place, content=content))


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """On the site a notebook is a page, and so are a figure, its source and the explorer."""
    if page.file.src_uri in (f"docs/{paper}.md" for paper in gallery.PAPERS):
        markdown = links.with_pictures(markdown)
    if page.file.src_uri == "docs/differences.md":
        markdown = links.to_claims(markdown, _claims)
    markdown = re.sub(r"(\.\./repro/\w+/\w+)\.py\)", r"\1.md)", markdown)
    markdown = re.sub(
        rf"figures/README\.md#({'|'.join(gallery.PAPERS)})(\w+)\)",
        r"figures/\1/\2.md#claims)",
        markdown,
    )
    markdown = re.sub(r"(notebooks/[\w-]+)\.ipynb\)", r"\1.md)", markdown)
    markdown = markdown.replace(
        "the wheel that the site offers", f"[the wheel]({notebooks.wheel(ROOT)[0]})"
    )
    return markdown.replace(
        "[explorer](docs/teaching.md#the-explorer)", "[explorer](explorer.html)"
    )


def _with_mathml(content: str) -> str:
    """A browser draws that with no script and no font of ours."""

    def mathml(found: re.Match) -> str:
        return convert(html.unescape(found[2]), display="block" if found[1] == "div" else "inline")

    return re.sub(
        r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', mathml, content, flags=re.S
    )


def on_page_content(content: str, page: Page, **_: object) -> str:
    file = (ROOT / page.file.src_uri).with_suffix(".ipynb")
    carried = notebooks.carried(file) if file in _NOTEBOOKS else ""
    return links.to_names(_with_mathml(content), page.file.src_uri) + carried
