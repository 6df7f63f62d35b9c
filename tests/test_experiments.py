"""A researcher's own file works as the package's figures do."""

import importlib
import logging
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

from repro import runs
from repro._core import files, release
from repro.errors import DataError, InputError

EXPERIMENT = """
from dataclasses import dataclass
from pathlib import Path
from repro import runs

@dataclass(frozen=True, kw_only=True)
class Config(runs.Config):
    steps: int = 2
    scale: float = 1.0

def measure(config, n):
    with Path(__file__).with_name("calls").open("a") as calls:
        calls.write(str(n))
    if n == 2 and Path(__file__).with_name("break").exists():
        raise KeyboardInterrupt
    return {"square": config.scale * n**2 / (config.steps != 13)}

def compute(config, parts=None):
    axes = {"n": range(config.steps)}
    return runs.Result(config, runs.grid(measure, config, axes, parts, keep=True))
"""
CLAIMS = """
def plot(result):
    figure, axis = runs.panels(1, 1)
    axis.plot(result["n"], result["square"])
    return figure

def claims(result):
    return [runs.claim("Small", "", "", result["square"].max(), runs.expect.below(5))]
"""


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setattr(logging.getLogger("repro"), "propagate", True)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "squares.py").write_text(EXPERIMENT)
    return tmp_path / "squares.py"


def calls(file):
    made = file.with_name("calls").read_text()
    file.with_name("calls").write_text("")
    return made


def test_a_path_and_a_module_run_and_a_result_is_saved_by_path(file, tmp_path, python):
    result = runs.run(str(file), steps=4)
    assert result.dataset.square.sel(n=3) == 9
    assert list(result.to_frame()) == ["array", "n", "value"]
    assert runs.run(importlib.import_module("squares"), steps=4) == result
    del sys.modules["squares"]
    result.save(tmp_path / "kept.npz")
    assert runs.load(tmp_path / "kept.npz") == pickle.loads(pickle.dumps(result)) == result
    file.unlink()
    script = "from repro import runs; r = runs.load('kept.npz'); print(r.config.steps); r.claims()"
    done = python("-c", script)
    assert (done.stdout, 'experiment="squares.py"' in done.stderr) == ("4\n", True)


def test_the_commands_take_a_file(file, repro, tmp_path):
    file.write_text(EXPERIMENT + CLAIMS)
    assert repro("run", "squares.py", "--steps", 3)[0] == repro("verify", "squares.py")[0] == 0
    assert (tmp_path / "figures/squares.png").exists()
    assert repro("run", "squares.py", "--steps", 4)[0] == 0
    assert repro("verify", "squares.py")[0] == 1
    assert runs.load(tmp_path / "figures/squares.npz").config.steps == 3


@pytest.mark.slow
def test_a_sweep_is_one_dataset_and_a_failure_shows_its_cause(file, tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    done = runs.sweep(file, {"steps": [2, 3, 13]}, seeds=[5], out=tmp_path / "sweeps")
    assert_array_equal(done.dataset.square.sel(seed=5), [[0, 1, np.nan], [0, 1, 4]])
    xr.testing.assert_equal(runs.load_sweep(file, tmp_path / "sweeps"), done.dataset)
    (failure,) = done.failures.values()
    assert re.match(r"ZeroDivisionError.*squares\.py, line \d+", failure)


def test_parts_resume_keep_their_origins_and_are_computed_anew_only_when_asked(
    file, tmp_path, caplog, monkeypatch
):
    def run(**options):
        return runs.run(file, "paper", tmp_path / "out", steps=3, **options)

    file.with_name("break").touch()
    with pytest.raises(KeyboardInterrupt):
        run()
    file.with_name("break").unlink()
    monkeypatch.setattr(release, "code", lambda: "later")
    first, second, third = (origin["code"] for origin in run().origins)
    assert (calls(file), first == second != third) == ("0122", True)
    assert "2 of 3 parts were computed by other code" in caplog.text
    assert runs.load(file, tmp_path / "out").environment["code"] == "several"
    assert (run(force=True).origins[0]["code"], calls(file)) == (first, "")
    assert ({origin["code"] for origin in run(recompute=True).origins}, calls(file)) == (
        {third},
        "012",
    )


def test_a_part_of_another_config_is_refused(file, tmp_path):
    found = []
    for scale in 1.0, 2.0:
        runs.run(file, "paper", tmp_path / str(scale), steps=1, scale=scale)
        found += tmp_path.glob(f"{scale}/squares.parts/*")
    found[0].replace(found[1])
    with pytest.raises(DataError, match=r"scale = 1\.0 in place of 2\.0"):
        runs.run(file, "paper", tmp_path / "2.0", steps=1, scale=2.0)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "needs a class Config"),
        (EXPERIMENT.replace("def compute", "def other"), "needs a function compute"),
        (EXPERIMENT.replace("@dataclass(frozen=True, kw_only=True)", ""), "Put @dataclass"),
        (EXPERIMENT.replace("return runs.Result(config,", "return (config,"), "must return"),
        (EXPERIMENT.replace('"square"', '"n"'), "both an axis"),
    ],
    ids=range(5),
)
def test_a_mistake_in_the_file_is_named(file, text, said):
    file.write_text(text)
    with pytest.raises(InputError, match=said):
        runs.run(file)


def test_cells_of_unequal_length_are_padded_and_sections_come_back():
    def measure(config, n):
        return {"t": ("t", 0.1 * np.arange(n)), "loss": ("t", np.ones(n))}

    curves = runs.grid(measure, runs.Config(), {"n": [1, 3]})
    assert_array_equal(curves.loss, [[1, np.nan, np.nan], [1, 1, 1]])
    result = runs.Result(runs.Config(), runs.with_sections({"t": ("t", [7])}, long=curves, no=None))
    xr.testing.assert_equal(result.section("long"), curves)
    assert not result.section("no")


def test_a_grid_in_threads_keeps_the_order_of_its_points(monkeypatch):
    monkeypatch.setattr("repro._core.cores.usable", lambda: [0, 1])
    last_has_begun, parts = threading.Event(), runs.Parts()

    def measure(config, n):
        if n == 2:
            last_has_begun.set()
        assert n == 1 or last_has_begun.wait(60)  # so the second point ends before the first
        return {"square": n**2}

    found = runs.grid(measure, runs.Config(), {"n": [0, 1, 2]}, parts, label="{n}", threaded=True)
    assert_array_equal(found.square, [0, 1, 4])
    assert list(parts.environments) == ["0", "1", "2"]


def test_without_flock_a_killed_run_blocks_nothing_and_leaves_nothing_half_written(
    tmp_path, monkeypatch
):
    script = (
        "import sys, time, pathlib; from repro._core import files; path = pathlib.Path('a')\n"
        "with files.locked(path), files.replacing(path): time.sleep(600)"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) as process:
        while not (half := list(tmp_path.glob("*.partial"))):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGKILL)
    monkeypatch.delattr("fcntl.flock")
    os.utime(half[0], (0, 0))
    with files.locked(tmp_path / "a"), files.replacing(tmp_path / "a"):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


def test_several_points_of_a_grid_may_lack_a_whole_axis():
    def measure(config, n):
        return {} if n > 1 else {"fit": ("fit", ["a", "b"]), "risk": ("fit", [n, 2.0])}

    found = runs.grid(measure, runs.Config(), {"n": range(4)})
    assert found.risk.fillna(-1).values.tolist() == [[0, 2], [1, 2], [-1, -1], [-1, -1]]
    assert found.fit.values.tolist() == ["a", "b"]
