"""What differs on other machines: consoles, several processes, and a JAX that has started."""

import sys
import threading
import time
from pathlib import Path

import pytest

from repro._core import progress, threads

ROOT = Path(__file__).parents[1]


def test_ctrl_c_ends_the_work_of_nested_threads():
    steps, all_began = [], threading.Barrier(3)

    def inner(item):
        all_began.wait()
        for step in progress.track(range(3_000), "steps"):
            steps.append(step)
            time.sleep(0.001)

    def outer(item):
        if item:
            return threads.mapped(inner, [0, 1], at_once=2)
        all_began.wait()
        raise KeyboardInterrupt  # it reaches the main thread where Ctrl-C would

    with pytest.raises(KeyboardInterrupt):
        threads.mapped(outer, [0, 1], at_once=2)
    assert max(steps, default=0) < 2_999


def test_among_several_processes_only_local_work_goes_to_threads(monkeypatch):
    monkeypatch.setattr("jax.process_count", lambda: 2)
    for is_local in False, True:
        found = threads.mapped(lambda _: threading.get_ident(), [0, 1], is_local=is_local)
        assert (threading.get_ident() in found) != is_local


@pytest.mark.slow
def test_a_worker_does_not_write_to_the_consoles_streams(python, tmp_path):
    script = """
import functools, os, pathlib, pickle, sys
from repro._core import cores, workers
sys.stdout = sys.stderr = None  # as useless as a Windows console's after dup2
job = pickle.dumps(functools.partial(exec, "import os; print('σ'); os.write(2, b'C'); 1 / 0"))
workers.work(job, [(cores.usable(), {})], pathlib.Path(), pathlib.Path("log.txt"))
"""
    assert python("-c", script).returncode == 0
    assert (tmp_path / "log.txt").read_text("utf-8").startswith("σ\nCTraceback")


@pytest.mark.slow
def test_the_device_and_the_cache_reach_an_experiment_that_has_imported_jax(
    python, tmp_path, monkeypatch
):
    (tmp_path / "study.py").write_text("""
import jax
from repro.runs import Config

jax.numpy.ones(3).sum()

def compute(config):
    print("platforms:", jax.config.jax_platforms)
    return {"sum": jax.jit(lambda x: (x**2).sum())(jax.numpy.ones(3))}
""")
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    env = {"XDG_CACHE_HOME": str(tmp_path), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    done = python("-m", "repro", "run", "study.py", "--device", "cpu", env=env)
    assert "platforms: cpu" in done.stdout, done.stderr
    assert sys.platform != "linux" or any((tmp_path / "repro/compiled").iterdir())


def test_the_workflow_runs_the_command_of_make_test():
    make, flow = ((ROOT / n).read_text("utf-8") for n in ("Makefile", ".github/workflows/test.yml"))
    pytest_flags = make.partition("PYTEST := $(BIN)/")[2].partition("\n")[0]
    assert pytest_flags + make.partition("\t$(PYTEST)")[2].partition("\n")[0] in flow
