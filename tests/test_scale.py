"""Conjugate gradients and the fused product, on one device, on several, and in two processes."""

import pickle
import socket
import subprocess
import sys
from functools import partial

import jax
import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

from repro import regression
from repro._core import devices
from repro.errors import AccuracyWarning, TooLargeError
from repro.kernels import Gaussian, Laplace, Matern, ReluNTK, SpikySmooth
from repro.regression import _operator, _products, _solvers, _stored
from repro.regression._filters import Flow, Ridge
from repro.regression._problem import Problem
from repro.regression._solvers import _cholesky


@pytest.fixture
def products(monkeypatch):
    made, multiply = [], _operator.Operator.__matmul__
    monkeypatch.setattr(
        _operator.Operator, "__matmul__", lambda *both: made.append(1) or multiply(*both)
    )
    return made


@pytest.mark.parametrize(
    ("kernel", "d", "alpha"),
    [
        (ReluNTK(), 3, 0.0),
        (Matern(0.3), 2, 0.0),
        (Matern(3.0), 20, 0.1),
        (Laplace(3.0), 5, 0.0),
        (Gaussian(1.0), 3, 0.01),
        (SpikySmooth(Laplace(), Laplace(1e-4), 2.0), 3, 0.0),
    ],
)
def test_cg_matches_dense_algebra_in_few_products(rng, products, kernel, d, alpha):
    x = rng.uniform(size=(1_200, d))
    y = rng.normal(size=(1_000, 2))
    weights = rng.uniform(1, 3, 1_000)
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


@pytest.mark.parametrize("is_stored", [True, False])
def test_cg_follows_flow_far_toward_the_data_in_few_products(rng, products, monkeypatch, is_stored):
    monkeypatch.setattr("repro.regression._operator._LARGEST_STORED_BYTES", is_stored * 1e9)
    x, y = rng.normal(size=(600, 4)), rng.normal(size=(600, 3)) * [1e-200, 0, 1]
    flow = partial(regression.gradient_flow, ReluNTK(), weights=rng.uniform(0.5, 2, 600))
    ours, dense = (flow(x, y, 1e5, solver=s)(x + 0.1) * [1e200, 1, 1] for s in ("cg", "dense"))
    assert_allclose(ours, dense, atol=1e-7)
    assert len(products) <= 2 * 40
    for n in 1, 3, 14:
        ours, dense = (
            regression.gradient_flow(ReluNTK(), x[:n], y[:n, 2], 50 * n, solver=s)(x[:20])
            for s in ("cg", "dense")
        )
        assert_allclose(ours, dense, atol=1e-9)


def test_cg_names_its_residual_where_it_cannot_converge(rng):
    with pytest.warns(AccuracyWarning, match="residual is still"):
        fit = regression.interpolate(
            Gaussian(), rng.uniform(size=(300, 2)), rng.normal(size=300), solver="cg"
        )
    assert np.isfinite(fit([[0.5, 0.5]]))


@pytest.mark.parametrize(
    ("n", "filter", "cheapest"),
    [
        (2_000, Ridge(np.inf), "dense"),
        (20_000, Ridge(np.inf), "cg"),
        (10**5, Ridge(1.0), "cg"),
        (10_000, Flow(1.0), "lanczos"),
        (50_000, Flow(1.0), "cg"),
        (50_000, Flow(1e3), "cg"),
    ],
)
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
    problem = Problem.of(Gaussian(), rng.uniform(size=(400, 3)), rng.normal(size=(400, 2)))
    lanczos = _solvers._by_name()["lanczos"]
    solved = [lanczos.solve(problem, [Ridge(100.0)], size) is not None for size in range(40, 120)]
    assert solved == sorted(solved)
    assert (solved[0], solved[-1]) == (False, True)


@pytest.mark.compiler
def test_the_fused_product_equals_the_matrixs_over_ragged_blocks(rng, monkeypatch):
    monkeypatch.setattr(_products, "_TILE_ON_A_CPU", 8)
    monkeypatch.setattr(_products, "_BLOCK", 24)
    x, vectors = rng.normal(size=(61, 2)), rng.normal(size=(61, 3))
    gram = Laplace()(x)
    assert_allclose(_products.FusedProduct(Laplace(), x)(vectors), gram @ vectors)
    assert_allclose(_products.FusedProduct(Laplace(), x[:30], x)(vectors), gram[:30] @ vectors)


@pytest.mark.parametrize("width", [1, 4, 10])
@pytest.mark.compiler
def test_the_stored_product_equals_the_matrixs_on_one_core_and_on_several(rng, monkeypatch, width):
    monkeypatch.setattr(Laplace, "most_rows", lambda *_: 8)
    monkeypatch.setattr("repro._core.cores.usable", lambda: [0, 1, 2])
    for n in 1, 30, 101:
        x, vectors = rng.normal(size=(n, 2)), rng.normal(size=(n, width))
        assert_allclose(_stored.StoredProduct(Laplace(), x)(vectors), Laplace()(x) @ vectors)


def test_a_large_matrix_is_factorised_in_panels_that_openblas_survives(rng, monkeypatch):
    sizes, factorise = [], scipy.linalg.lapack.dpotrf
    monkeypatch.setattr(_cholesky, "_MOST_ROWS_AT_ONCE", 20)
    monkeypatch.setattr(_cholesky, "_PANEL", 8)
    monkeypatch.setattr(
        "scipy.linalg.lapack.dpotrf", lambda a, **how: sizes.append(len(a)) or factorise(a, **how)
    )
    for n in 24, 61:
        gram = Laplace()(rng.normal(size=(n, 2)))
        factor = np.triu(gram).T
        assert _cholesky._factorise_in_place(factor)
        assert_allclose(np.tril(factor), np.linalg.cholesky(gram), atol=1e-13)
        gram[-1, -1] = -1
        assert not _cholesky._factorise_in_place(np.triu(gram).T)
    assert max(sizes) == 8


ON_DEVICES = """
import pickle, jax, numpy as np
jax.config.update("jax_disable_most_optimizations", True)
jax.config.update("jax_num_cpu_devices", 3)
from repro import kernels, regression
from repro._core import devices
from repro.regression import _operator, _products, _vectors
from repro.regression._problem import Problem
from repro.regression._solvers import _cholesky
devices.float64_is_accelerated = lambda: True
_products._TILE_ON_A_CPU, _products._BLOCK, _cholesky._TILE = 20, 40, 40
x, y, weights = pickle.load(open("given", "rb"))
kernel, found, seen = kernels.Laplace(), {}, []
multiply = _operator.Operator.__matmul__
def watched(array):
    seen.append([len(shard.data) for shard in array.addressable_shards])
    return array
_operator.Operator.__matmul__ = lambda self, vectors: watched(multiply(self, watched(vectors)))
_vectors._overwritten = lambda *given, write=_vectors._overwritten: watched(write(*given))
for solver in "dense", "lanczos", "cg":
    fits = [
        regression.ridge(kernel, x, y, 0.5, solver=solver, weights=weights),
        regression.gradient_flow(kernel, x, y, 300.0, solver=solver, weights=weights),
        regression.gradient_flow(kernel, x, y, 3e4, solver=solver, weights=weights),
    ]
    found[solver] = [(fit.solver, fit(x)) for fit in fits]
found["variance"] = regression.variance(fits[0], 0.5, x[:5])
factor = _cholesky.factorised(Problem.of(kernel, x, y), 0.5)
found["owners"] = [{tile.device.id for tile in column} for column in factor._columns]
found["singular"] = _cholesky.factorised(Problem.of(kernels.Gaussian(1e3), x, y), 0.0).exists
pickle.dump((found, seen), open("found", "wb"))
"""


@pytest.mark.slow
def test_on_three_accelerators_the_solvers_share_the_work_and_match_dense_algebra(
    rng, python, tmp_path
):
    x, y, weights = rng.uniform(size=(151, 3)), rng.normal(size=(151, 2)), rng.uniform(1, 3, 151)
    (tmp_path / "given").write_bytes(pickle.dumps((x, y, weights)))
    done = python("-W", "error", "-c", ON_DEVICES, env={"JAX_PLATFORMS": "cpu"})
    assert done.returncode == 0, done.stderr
    found, shards = pickle.loads((tmp_path / "found").read_bytes())
    gram = Laplace()(x)
    smoother = gram @ np.linalg.inv(gram + np.diag(0.5 / weights))
    flows = [y - scipy.linalg.expm(-t / weights.sum() * gram * weights) @ y for t in (300, 3e4)]
    for solver in "dense", "lanczos", "cg":
        for (name, values), expected in zip(found[solver], (smoother @ y, *flows), strict=True):
            assert name == solver
            assert_allclose(values, expected, atol=1e-7)
    assert_allclose(found["variance"], np.diag(gram - smoother @ gram)[:5])
    assert np.unique(shards, axis=0).tolist() == [[51, 51, 51]]
    assert (found["owners"], found["singular"]) == ([{0}, {1}, {2}, {0}], False)


@pytest.mark.parametrize(("solver", "alpha"), [("dense", 1), ("dense", [1, 2]), ("lanczos", 1)])
def test_work_too_large_for_an_accelerator_is_refused(rng, monkeypatch, solver, alpha):
    monkeypatch.setattr(devices, "float64_is_accelerated", lambda: True)
    monkeypatch.setattr(devices, "_free_bytes", lambda device: 1e4)
    with pytest.raises(TooLargeError, match="accelerator's memory"):
        regression.ridge(Laplace(), rng.normal(size=(99, 2)), np.ones(99), alpha, solver=solver)


def test_each_of_many_cores_has_pairs_of_blocks_for_a_product(rng, monkeypatch):
    monkeypatch.setattr("repro._core.cores.usable", lambda: list(range(64)))
    product = _products.FusedProduct(Laplace(), rng.normal(size=(20_000, 2)))
    assert len(product._pairs) >= 3 * len(product._lanes) == 3 * 64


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
from repro import kernels, networks, regression, runs
from repro.regression import _products
_products._TILE_ON_A_CPU, _products._BLOCK = 8, 16
calls, pair = [], _products._pair
_products._pair = lambda *given: calls.append(given[2].x.device.id) or pair(*given)
rng = np.random.default_rng(0)
x, y = rng.normal(size=(64, 4, 4, 1)), rng.normal(size=(64, 1))
product = _products.FusedProduct(kernels.Laplace(), x[:, 0, :, 0])(y)
_products._TILE_ON_A_CPU, _products._BLOCK, _products._pair = 64, 64, pair
network = nn.Sequential([nn.Conv(2, (3, 3)), lambda h: h.reshape(len(h), -1), nn.Dense(1)])
history = networks.train_sgd(network, x, y, [2], 0.01, batch_size=16)
# One process rounds its products differently, as another device may.
exact = _products.FusedProduct.__call__
_products.FusedProduct.__call__ = lambda *given: exact(*given) * (1 + 2e-16 * rank)
points = rng.normal(size=(200, 3))
solved = regression.ridge(kernels.Laplace(), points, points[:, 0], 0.01, solver="cg")(points)
stored = runs.run("haas.double_descent", "smoke", f"out{count}", draws=1)
assert runs.load("haas.double_descent", f"out{count}") == stored
found = {"product": product, "solved": solved, "loss": history.loss, "f": history(x)}
np.savez(f"{count}-{rank}", calls=calls, **found)
"""


@pytest.mark.slow
def test_two_processes_of_two_devices_share_a_product_a_training_a_solve_and_a_run(
    tmp_path, monkeypatch
):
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
        for name in ("loss", "f", "solved"):
            assert_allclose(each[name], alone[name], atol=1e-5)
