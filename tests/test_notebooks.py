import os
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def pictures(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


@each_notebook
def test_it_is_committed_with_its_outputs(path):
    notebook = nbformat.read(path, 4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert pictures(notebook)


@pytest.mark.notebook
@each_notebook
def test_it_runs_without_warnings(path, tmp_path, monkeypatch):
    monkeypatch.delenv("JAX_NUMPY_RANK_PROMOTION")  # as a user has it
    notebook = nbformat.read(path, 4)
    place = {"metadata": {"path": tmp_path}}
    NotebookClient(notebook, resources=place, record_timing=False, coalesce_streams=True).execute()
    assert [o.text for o in outputs(notebook) if "Warning" in o.get("text", "")] == []
    assert pictures(notebook)
    if os.environ.get("WRITE_NOTEBOOKS"):
        for cell in notebook.cells:
            if cell.cell_type == "code":  # spent progress bars
                cell.outputs = [o for o in cell.outputs if o.get("name") != "stderr"]
        nbformat.write(notebook, path)
