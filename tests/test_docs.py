"""The manual's examples run, its links lead somewhere, and its docstrings are complete."""

import doctest
import importlib
import inspect
import re
from pathlib import Path

import pytest

from repro import runs

ROOT = Path(__file__).parents[1]
PACKAGES = (
    "kernels",
    "activations",
    "regression",
    "theory",
    "networks",
    "data",
    "estimators",
    "diagnostics",
    "explore",
    "runs",
)
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
TEXTS = {page: page.read_text(encoding="utf-8") for page in PAGES}
EXAMPLES = {page: re.findall(r"```python\n(.*?)```", text, re.S) for page, text in TEXTS.items()}
WITH_DOCTESTS = [
    path for path in sorted(ROOT.glob("repro/**/*.py")) if b">>> " in path.read_bytes()
]


@pytest.mark.parametrize("page", [p for p in PAGES if EXAMPLES[p]], ids=lambda page: page.name)
@pytest.mark.slow
def test_examples_run(page, python, tmp_path):
    for index, example in enumerate(EXAMPLES[page]):
        (tmp_path / f"example{index}.py").write_text(example, encoding="utf-8")
    each_alone = (
        f"for i in range({index + 1}): runpy.run_path(f'example{{i}}.py', None, '__main__')"
    )
    done = python("-c", f"import runpy\n{each_alone}")
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr


@pytest.mark.parametrize("path", WITH_DOCTESTS, ids=lambda path: path.name)
@pytest.mark.slow
def test_docstring_examples(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    nothing = {"__name__": "example"}  # so each must import what it uses
    failed, tried = doctest.testmod(module, globs=nothing, optionflags=doctest.ELLIPSIS)
    assert tried > failed == 0


@pytest.mark.parametrize("package", PACKAGES)
def test_public_docstrings_describe_each_argument_and_have_an_example(package):
    module = importlib.import_module(f"repro.{package}")
    for name in set(module.__all__) - {
        "COLOURS",
        "Cifar10",
        "Cifar10N",
        "FashionMnist",
    }:  # plain data
        member = getattr(module, name)
        assert ">>> " in member.__doc__, name
        if inspect.isfunction(member):
            signature = inspect.signature(member)
            assert "Returns:" in member.__doc__ or signature.return_annotation is None, name
        if inspect.isfunction(member) or "Args:" in member.__doc__:
            for argument in set(inspect.signature(member).parameters) - {"parent", "name"}:
                assert argument[0] == "_" or f"{argument}: " in member.__doc__, (
                    f"{name} lacks {argument}"
                )


def test_the_readmes_numbers_are_those_of_the_stored_results():
    rates, seeds, growing = (
        runs.load(name, ROOT / "figures")
        for name in ("lai.rates", "haas.fig1_seeds", "haas.networks")
    )

    def means(draws, digits):
        pairs = zip(*runs.mean(draws), strict=True)
        return " and ".join(f"{value:.{digits}f} ± {error:.{digits}f}" for value, error in pairs)

    rate = rates.claims()[0]
    level = next(claim for claim in rates.claims() if "levels off" in claim.name)
    repeated = seeds.section("training").risk.isel(epoch=-1).sel(model=["spiky", "relu"])
    relu = seeds.section("training").risk.sel(model="relu")
    for said in (
        f"slope −{-rate.measured:.3f} ± {rate.error:.3f}",
        f"({level.measured:.3f} ± {level.error:.3f})σ²",
        means(repeated, 3),
        means(relu.isel(epoch=[int(relu.mean("draw").argmin("epoch"))]), 3),
        means(growing.dataset.network.sel(n=[64, 1_024]), 4),
    ):
        assert f"| {said} |" in TEXTS[ROOT / "README.md"]


@pytest.mark.parametrize(
    "row",
    [
        "NTK of a pooled CNN",
        "NTK flow, d = 3 | 4,000 ",
        "SGD, both networks",
        "Empirical NTK of an MLP",
    ],
)
def test_the_readmes_speeds_are_those_of_the_benchmarks(row):
    lines = TEXTS[ROOT / "docs/benchmarks.md"].splitlines()
    cells = next(line for line in lines if line.startswith(f"| {row}")).split("|")
    ours, theirs = (float(cells[k]) + float(cells[k + 1]) for k in (3, 7))
    assert f"| {cells[10].strip(' *')} | {theirs / ours:.2g}× |" in TEXTS[ROOT / "README.md"]


def test_links_lead_to_files():
    for page, text in TEXTS.items():
        for target in re.findall(r"\]\((?!http)([^)#]+)", text):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_every_figure_is_documented():
    for name in runs.names():
        assert re.search(rf"^## .*\b{name}\b", TEXTS[ROOT / f"docs/{name.split('.')[0]}.md"], re.M)
