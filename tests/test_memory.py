"""The check before allocating sees the limits of a process, a container and a Slurm job."""

import sys

import numpy as np
import pytest

from repro import kernels, regression
from repro._core import memory
from repro.errors import ReproError

UNDER_A_CAP = """
import resource, numpy as np, psutil
from repro import errors, kernels, regression
x = np.random.default_rng(0).normal(size=(12_000, 2))
regression.interpolate(kernels.Laplace(), x[:9], x[:9])
cap = psutil.Process().memory_info().vms + 10**9
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
try:
    regression.gradient_flow(kernels.Laplace(), x, x, 1.0, solver="dense")
except errors.TooLargeError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
def test_work_beyond_a_real_cap_is_refused(python):
    done = python("-c", UNDER_A_CAP)
    assert "needs 3.5 GB of memory, and 1.0 GB" in done.stdout, done.stderr


EVERY_ENTRY = """
import resource, jax, numpy as np, psutil
from repro import diagnostics, errors, estimators, kernels, networks, regression
x = np.random.default_rng(0).normal(size=(50_000, 2))
small, large = networks.MLP(4), networks.MLP(2_000)
variables = small.init(jax.random.key(0), x[:1])
cap = psutil.Process().memory_info().vms + 3 * 10**9
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for call in (
    lambda: kernels.ReluNTK()(x[:20_000]),
    lambda: networks.empirical_ntk(small, variables, x),
    lambda: regression.gradient_flow(kernels.ReluNTK(), x[:50], x[:50], np.arange(1e7)),
    lambda: networks.train_flow(small, x[:5], x[:5, 0], np.arange(1e7)),
    lambda: networks.train_sgd(large, x[:5], x[:5, 0], 1, 0.1, seed=range(2_000)),
    lambda: diagnostics.overfitting(estimators.MinNormRegressor(), x, x[:, 0], sizes=[9, 40_000]),
):
    try:
        call()
    except errors.TooLargeError:
        print("refused")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
@pytest.mark.slow
def test_every_large_entry_refuses_before_it_allocates(python):
    done = python("-c", EVERY_ENTRY)
    assert done.stdout.split() == ["refused"] * 6, done.stderr


def test_no_eigendecomposition_overflows_lapacks_workspace(monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 10**12)
    x = np.random.default_rng(0).normal(size=(32_767, 2))
    with pytest.raises(ReproError, match="32,766"):
        regression.gradient_flow(kernels.ReluNTK(), x, x[:, 0], 1.0, solver="dense")


@pytest.mark.parametrize("controller", ["", "memory"])
def test_the_tightest_control_group_counts_and_its_idle_cache_is_free(
    controller, tmp_path, monkeypatch
):
    root, limit, use, idle = memory._LAYOUTS[controller]
    for group, cap in ("job", "5000"), ("job/step", "max"):
        (folder := tmp_path / root / group).mkdir(parents=True)
        for name, text in (limit, cap), (use, "3000"), ("memory.stat", f"rss 1\n{idle} 500"):
            (folder / name).write_text(f"{text}\n")
    (tmp_path / "membership").write_text(f"3:cpu:/\n0:{controller}:/job/step\n")
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(memory, "_CONTROL_GROUPS", tmp_path)
    assert memory.available_bytes() == 2500


def test_what_a_command_has_freed_is_free_for_its_next_fit(python, tmp_path):
    (tmp_path / "twice.py").write_text("""
import numpy as np, psutil
from repro import kernels, regression
from repro.runs import Config

def compute(config):
    x, me = np.random.default_rng(0).normal(size=(4_000, 3)), psutil.Process()
    fit = lambda n: regression.ridge(kernels.Laplace(1.0), x[:n], x[:n, 0], 1.0, solver="dense")
    fit(600)
    before = me.memory_info().rss
    fit(4_000)
    return {"kept": me.memory_info().rss - before}
""")
    assert python("-m", "repro", "run", "twice.py").returncode == 0
    assert np.load(tmp_path / "figures/twice.npz")["kept"] < 8 * 4_000**2 / 4


def test_a_slurm_jobs_share_counts(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "1")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "2")
    assert memory.available_bytes() == 0
