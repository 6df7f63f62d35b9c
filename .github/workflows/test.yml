name: Test on three systems

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: python -m pip install -e ".[test]"
      - run: python -m pip install --no-deps neural-tangents==0.6.5
      # The command of `make test`. Windows has no make.
      - run: python -m pytest --numprocesses auto --dist worksteal -m "not (slow or notebook or slurm or site or cuda or colab)"
