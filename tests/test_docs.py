"""The manual's examples run, its links lead somewhere, and its reference is complete."""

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
    "networks",
    "data",
    "estimators",
    "diagnostics",
    "runs",
)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TEXTS = {page: page.read_text(encoding="utf-8") for page in PAGES}
EXAMPLES = {page: re.findall(r"```python\n(.*?)```", text, re.S) for page, text in TEXTS.items()}
WITH_DOCTESTS = [
    path for path in sorted(ROOT.glob("repro/**/*.py")) if b">>> " in path.read_bytes()
]


@pytest.mark.parametrize("page", [p for p in PAGES if EXAMPLES[p]], ids=lambda page: page.name)
def test_examples_run(page, python, tmp_path):
    (tmp_path / "example.py").write_text("\n".join(EXAMPLES[page]), encoding="utf-8")
    done = python("example.py")
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr


@pytest.mark.parametrize("path", WITH_DOCTESTS, ids=lambda path: path.name)
def test_docstring_examples(path, tmp_path, monkeypatch, quick_compilation):
    monkeypatch.chdir(tmp_path)
    module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    failed, tried = doctest.testmod(module, optionflags=doctest.ELLIPSIS)
    assert tried > failed == 0


@pytest.mark.parametrize("package", PACKAGES)
def test_public_docstrings_describe_each_argument_and_have_an_example(package):
    module = importlib.import_module(f"repro.{package}")
    for name in set(module.__all__) - {"COLOURS", "Cifar10", "FashionMnist"}:  # plain data
        member = getattr(module, name)
        assert ">>> " in member.__doc__, name
        if inspect.isfunction(member):
            signature = inspect.signature(member)
            assert "Returns:" in member.__doc__ or signature.return_annotation is None, name
        if inspect.isfunction(member) or "Args:" in member.__doc__:
            for argument in set(inspect.signature(member).parameters) - {"parent", "name"}:
                assert f"{argument}: " in member.__doc__, f"{name} lacks {argument}"


def test_links_lead_to_files():
    for page, text in TEXTS.items():
        for target in re.findall(r"\]\((?!http)([^)#]+)", text):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_every_public_name_and_every_figure_is_documented():
    reference = TEXTS[ROOT / "docs/api.md"]
    for package in PACKAGES:
        for name in importlib.import_module(f"repro.{package}").__all__:
            assert re.search(rf"`{name}\b", reference), f"docs/api.md lacks {package}.{name}"
    for name in runs.names():
        assert re.search(rf"^## .*\b{name}\b", TEXTS[ROOT / f"docs/{name.split('.')[0]}.md"], re.M)
