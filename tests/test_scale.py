"""Conjugate gradients and the fused product, on one device, on several, and in two processes."""

import socket
import subprocess
import sys

import jax
import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

from repro import regression
from repro._core import devices
from repro.errors import AccuracyWarning
from repro.kernels import Gaussian, Laplace, Matern, ReluNTK, SpikySmooth
from repro.regression import _gram, _products, _solvers
from repro.regression._filters import Flow, Ridge
from repro.regression._problem import Problem
from repro.regression._solvers import dense


@pytest.fixture
def products(monkeypatch):
    made, multiply = [], _gram.Operator.__matmul__
    monkeypatch.setattr(
        _gram.Operator, "__matmul__", lambda *both: made.append(1) or multiply(*both)
    )
    return made


@pytest.mark.parametrize(
    ("kernel", "d", "alpha"),
    [
        (ReluNTK(), 3, 0.0),
        (Matern(0.3), 2, 0.0),
        (Matern(3.0), 20, 0.1),
        (Gaussian(1.0), 3, 0.01),
        (SpikySmooth(Laplace(), Laplace(1e-4), 2.0), 3, 0.0),
    ],
)
def test_cg_matches_dense_algebra_in_few_products(rng, products, kernel, d, alpha):
    x, y, weights = (
        rng.uniform(size=(1_200, d)),
        rng.normal(size=(1_000, 2)),
        rng.uniform(1, 3, 1_000),
    )
    y[:, 1] *= 1e-6
    fit = regression.ridge(kernel, x[:1_000], y, alpha, solver="cg", weights=weights)
    gram = kernel(x, x[:1_000])
    expected = gram @ np.linalg.solve(gram[:1_000] + np.diag(alpha / weights), y)
    assert_allclose(fit(x) / y.std(0), expected / y.std(0), atol=1e-6)
    assert (fit.solver, len(products) <= 40) == ("cg", True), len(products)


def test_cg_follows_flow_and_takes_tiny_problems(rng, products):
    x, y, times = rng.uniform(size=(800, 3)), rng.normal(size=800), [0.0, 500.0, np.inf]
    ours, exact = (
        regression.gradient_flow(ReluNTK(), x, y, times, solver=s)(x + 0.1) for s in ("cg", "dense")
    )
    assert_allclose(ours[:2], exact[:2], atol=1e-9)
    assert_allclose(ours[2], exact[2], atol=1e-6)
    for n in (1, 2, 5):
        assert_allclose(regression.interpolate(ReluNTK(), x[:n], y[:n], solver="cg")(x[:n]), y[:n])
    assert not regression.interpolate(ReluNTK(), x, 0 * y, solver="cg")(x).any()


def test_cg_names_its_residual_where_it_cannot_converge(rng):
    with pytest.warns(AccuracyWarning, match="residual is still"):
        fit = regression.interpolate(
            Gaussian(), rng.uniform(size=(300, 2)), rng.normal(size=300), solver="cg"
        )
    assert np.isfinite(fit([[0.5, 0.5]]))


@pytest.mark.parametrize(
    ("n", "filter", "cheapest"),
    [(2_000, Ridge(np.inf), "dense"), (20_000, Ridge(np.inf), "cg"), (10**5, Ridge(1.0), "cg"),
     (10_000, Flow(1.0), "lanczos"), (50_000, Flow(1.0), "cg")],
)  # fmt: skip
def test_auto_ranks_cg_first_for_large_problems(rng, n, filter, cheapest):
    problem = Problem.of(
        SpikySmooth(ReluNTK(), Laplace(1e-4)), rng.uniform(size=(n, 3)), np.ones(n)
    )
    costs = {
        name: _solvers._by_name()[name].cost(problem, [filter])
        for name in ("cg", "dense", "lanczos")
    }
    assert min(costs, key=costs.get) == cheapest


def test_lanczos_checks_its_last_whole_block_whatever_its_budget(rng):
    problem = Problem.of(Gaussian(), rng.uniform(size=(400, 3)), rng.normal(size=400))
    lanczos = _solvers._by_name()["lanczos"]
    solved = [lanczos.solve(problem, [Ridge(100.0)], size) is not None for size in range(40, 120)]
    assert solved == sorted(solved)
    assert (solved[0], solved[-1]) == (False, True)


def test_the_fused_product_equals_the_matrixs_over_ragged_blocks(rng, monkeypatch):
    monkeypatch.setattr(_products, "_TILE_ON_A_CPU", 8)
    monkeypatch.setattr(_products, "_BLOCK", 24)
    x, vectors = rng.normal(size=(61, 2)), rng.normal(size=(61, 3))
    gram = Laplace()(x)
    assert_allclose(_products.fused_product(Laplace(), x, None, vectors), gram @ vectors)
    assert_allclose(_products.fused_product(Laplace(), x[:30], x, vectors), gram[:30] @ vectors)


def test_a_large_matrix_is_factorised_in_panels_that_openblas_survives(rng, monkeypatch):
    sizes, factorise = [], scipy.linalg.lapack.dpotrf
    monkeypatch.setattr(dense, "_MOST_ROWS_AT_ONCE", 20)
    monkeypatch.setattr(dense, "_PANEL", 8)
    monkeypatch.setattr(
        "scipy.linalg.lapack.dpotrf", lambda a, **how: sizes.append(len(a)) or factorise(a, **how)
    )
    for n in 24, 61:
        gram = Laplace()(rng.normal(size=(n, 2)))
        factor = dense._cholesky(np.triu(gram).T)
        assert_allclose(np.tril(factor), np.linalg.cholesky(gram), atol=1e-13)
        gram[-1, -1] = -1
        assert dense._cholesky(np.triu(gram).T) is None
    assert max(sizes) == 8


def test_the_solvers_give_the_same_fit_as_they_run_on_an_accelerator(rng, monkeypatch):
    x, y = rng.uniform(size=(100, 3)), rng.normal(size=100)
    expected = regression.ridge(Laplace(), x, y, 0.5)(x)
    monkeypatch.setattr(devices, "float64_is_accelerated", lambda: True)
    for solver, alpha in ("dense", 0.5), ("dense", [0.5, 1.0]), ("lanczos", 0.5), ("cg", 0.5):
        assert_allclose(
            regression.ridge(Laplace(), x, y, alpha, solver=solver)(x).ravel()[:100],
            expected,
            atol=1e-7,
        )


def test_the_default_device_counts_and_one_may_hide_its_memory(monkeypatch):
    class Silent:
        platform = "gpu"

        def memory_stats(self):
            return None

    with jax.default_device(last := jax.devices()[-1]):
        assert devices.in_use() == [last]
    monkeypatch.setattr(devices, "in_use", lambda: [Silent()] * 2)
    assert devices._plan(9, 1e6) == (2, 1)


WORK = """
import sys, flax.linen as nn, jax, numpy as np
port, count, rank = map(int, sys.argv[1:])
jax.config.update("jax_disable_most_optimizations", True)
jax.config.update("jax_num_cpu_devices", count)
if count > 1:
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(address, count, rank, coordinator_bind_address=address)
from repro import kernels, networks
from repro.regression import _products
_products._TILE_ON_A_CPU, _products._BLOCK = 8, 16
calls, pair = [], _products._pair
_products._pair = lambda *given: calls.append(given[2].x.device.id) or pair(*given)
rng = np.random.default_rng(0)
x, y = rng.normal(size=(64, 4, 4, 1)), rng.normal(size=(64, 1))
product = _products.fused_product(kernels.Laplace(), x[:, 0, :, 0], None, y)
network = nn.Sequential([nn.Conv(2, (3, 3)), lambda h: h.reshape(len(h), -1), nn.Dense(1)])
history = networks.train_sgd(network, x, y, [2], 0.01, batch_size=16)
np.savez(f"{count}-{rank}", product=product, loss=history.loss, f=history(x), calls=calls)
"""


def test_two_processes_of_two_devices_share_a_product_and_a_training(tmp_path, monkeypatch):
    for name, value in (
        ("JAX_PLATFORMS", "cpu"),
        ("no_grpc_proxy", "127.0.0.1"),
        ("JAX_ENABLE_COMPILATION_CACHE", "0"),
    ):
        monkeypatch.setenv(name, value)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", WORK, port, *case],
            cwd=tmp_path,
            stderr=subprocess.PIPE,
            text=True,
        )
        for case in ("10", "20", "21")
    ]
    try:
        said = [process.communicate(timeout=400)[1] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0, 0, 0], said
    alone, *shared = (np.load(tmp_path / f"{name}.npz") for name in ("1-0", "2-0", "2-1"))
    assert [(len(each["calls"]), len(set(each["calls"]))) for each in shared] == [(5, 2)] * 2
    for each in shared:
        assert_allclose(each["product"], alone["product"], atol=1e-13)
        for name in ("loss", "f"):
            assert_allclose(each[name], alone[name], atol=1e-5)
