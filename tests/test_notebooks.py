import os
import re
import tomllib
from pathlib import Path
from unittest.mock import Mock

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
ADDRESS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["repro"]["repository"]
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def pictures(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


def solutions(notebook):
    return re.findall(r"<details>.*?```python\n(.*?)```", notebook.cells[-1].source, re.S)


@each_notebook
def test_it_is_committed_with_its_outputs_its_address_and_exercises(path):
    notebook = nbformat.read(path, 4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert pictures(notebook)
    assert f'SOURCE = "{ADDRESS}"' in notebook.cells[1].source, "run `make notebooks WRITE=1`"
    assert len(solutions(notebook)) in (2, 3)


@each_notebook
def test_its_first_cell_installs_from_an_address_and_never_by_name(path, monkeypatch, tmp_path):
    cell, shell = nbformat.read(path, 4).cells[1].source, Mock()
    monkeypatch.setattr("subprocess.check_call", pip := Mock())
    monkeypatch.setattr("IPython.get_ipython", lambda: shell)
    monkeypatch.setattr("builtins.input", lambda _: "https://example.org/typed ")

    def installed(folder, address, plugin=""):
        monkeypatch.chdir(folder)
        monkeypatch.setattr("importlib.metadata.distributions", lambda name: [name == plugin])
        with pytest.raises(SystemExit, match="Run the notebook again"):
            exec(re.sub(r'SOURCE = ".*?"', f'SOURCE = "{address}"', cell), {})
        return pip.call_args.args[0][-1].removeprefix("repro-overfitting")

    assert installed(tmp_path, "") == "[] @ git+https://example.org/typed"
    assert installed(tmp_path, url := "https://example.org/a.whl", "libtpu") == f"[tpu] @ {url}"
    assert installed(path.parent, url, "jax-cuda13-plugin") == f"[cuda13] @ {ROOT.as_uri()}"
    (wheel := tmp_path / "repro_overfitting-1-py3-none-any.whl").touch()
    assert installed(tmp_path, url, "jax-cuda12-plugin") == f"[cuda] @ {wheel.resolve().as_uri()}"
    assert shell.kernel.do_shutdown.call_count == 4


@pytest.mark.notebook
@each_notebook
def test_it_runs_without_warnings_and_so_do_its_solutions(path, tmp_path, monkeypatch):
    for name in "JAX_NUMPY_RANK_PROMOTION", "JAX_DISABLE_MOST_OPTIMIZATIONS", "XLA_FLAGS":
        monkeypatch.delenv(name, raising=False)  # as a user has it
    notebook = nbformat.read(path, 4)
    own, first = len(notebook.cells), notebook.cells[1]
    first.source = re.sub(r'SOURCE = ".*?"', f'SOURCE = "{ADDRESS}"', first.source)
    notebook.cells += map(nbformat.v4.new_code_cell, solutions(notebook))
    place = {"metadata": {"path": tmp_path}}
    NotebookClient(notebook, resources=place, record_timing=False, coalesce_streams=True).execute()
    assert [o.text for o in outputs(notebook) if "Warning" in o.get("text", "")] == []
    print(*(o.get("text", "") for cell in notebook.cells[own:] for o in cell.outputs))
    del notebook.cells[own:]
    assert pictures(notebook)
    if os.environ.get("WRITE_NOTEBOOKS"):
        for cell in notebook.cells:
            if cell.cell_type == "code":  # spent progress bars
                cell.outputs = [o for o in cell.outputs if o.get("name") != "stderr"]
        nbformat.write(notebook, path)
