import pickle

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
import scipy.spatial
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from sklearn.gaussian_process import kernels as sklearn_kernels

from repro import activations, kernels
from repro.errors import InputError, TooLargeError
from repro.kernels import Gaussian, Laplace, Matern, ReluNNGP, ReluNTK, SpikySmooth

KERNELS = [
    ReluNTK(),
    ReluNTK(depth=3, bias=0.0),
    ReluNNGP(depth=2, bias=0.0),
    Gaussian(0.5),
    Matern(0.7, 2.5),
    SpikySmooth(Laplace(1.0), Laplace(0.01), rho=0.5),
    2.0 * kernels.SineNTK(0.5) * Laplace(2.0) + kernels.SpikyReluNTK(0.1),
]


def test_values_of_the_paper():
    assert_allclose(ReluNTK()([[0], [1]]), [[3, 2.81830989], [2.81830989, 5]], rtol=1e-8)


@pytest.mark.parametrize(
    ("d", "depth", "bias"), [(1, 1, 1.0), (3, 1, 0.0), (3, 4, 0.3), (40, 2, 1.0), (40, 3, 0.0)]
)
def test_relu_kernels_match_neural_tangents(x64, stax, rng, d, depth, bias):
    x1, x2 = rng.normal(size=(2, 6, d))
    layers = [stax.Relu(), stax.Dense(1, 2**0.5, bias)] * depth
    kernel_fn = stax.serial(stax.Dense(1, d**0.5, bias), *layers)[2]
    for ours, get in ((ReluNTK, "ntk"), (ReluNNGP, "nngp")):
        assert_allclose(
            ours(depth, bias)(x1, x2), kernels.StaxKernel(kernel_fn, get)(x1, x2), rtol=1e-10
        )


def test_sine_kernels_match_neural_tangents(x64, stax, rng):
    x1, x2 = rng.normal(size=(2, 6, 3)) / 2
    for kind, ours in (("ntk", kernels.SineNTK(0.7)), ("nngp", Gaussian(0.7))):
        sine = activations.sine_spike(0.7, kind)
        layers = (
            stax.Dense(1, 3**0.5),
            stax.Sin(sine.amplitude, sine.frequency, np.pi / 4),
            stax.Dense(1),
        )
        assert_allclose(ours(x1, x2), stax.serial(*layers)[2](x1, x2, kind), rtol=1e-10)


@pytest.mark.slow
def test_any_activation_matches_neural_tangents(x64, stax, rng):
    x1, x2 = rng.normal(size=(2, 5, 2)) / 2
    kernel_fn = stax.serial(stax.Dense(1, 2**0.5, 1), stax.Erf(), stax.Dense(1, 2**0.5, 1))[2]
    assert_allclose(kernels.ActivationNTK(jax.lax.erf)(x1, x2), kernel_fn(x1, x2, "ntk"), rtol=1e-8)
    layers = [stax.Erf(), stax.Dense(1, 2**0.5, 1)] * 3
    deep = stax.serial(stax.Dense(1, 2**0.5, 1), *layers)[2](x1, x1[:3], "ntk")
    assert_allclose(kernels.ActivationNTK(jax.lax.erf, depth=3)(x1, x1[:3]), deep, rtol=1e-8)
    assert_allclose(kernels.ActivationNTK(jax.nn.relu)(x1), ReluNTK()(x1), rtol=0.01)


@pytest.mark.parametrize("scaling", ["lai", "haas", "plain"])
def test_cross_terms_of_relu_and_spike_match_mehlers_series(rng, scaling):
    x1, x2 = rng.normal(size=(2, 4, 5)) / 2
    series = kernels.ActivationNTK(activations.spiky_relu(0.5, 0.7), scaling)
    assert_allclose(kernels.SpikyReluNTK(0.5, 0.7, scaling)(x1, x2), series(x1, x2), atol=1e-8)


def exact_relu(a, b, depth, bias):
    def dot(u, v):
        return mp.fsum(mp.mpf(p) * mp.mpf(q) for p, q in zip(u, v, strict=True)) + mp.mpf(bias) ** 2

    q1, q2, nngp = dot(a, a), dot(b, b), dot(a, b)
    ntk = nngp
    for _ in range(depth):
        angle = mp.acos(min(1, nngp / mp.sqrt(q1 * q2)))
        nngp = (
            mp.sqrt(q1 * q2) * (mp.sin(angle) + (mp.pi - angle) * mp.cos(angle)) / mp.pi + bias**2
        )
        ntk, q1, q2 = nngp + ntk * (1 - angle / mp.pi), q1 + bias**2, q2 + bias**2
    return float(nngp), float(ntk)


@pytest.mark.parametrize("crowded", [True, False])
@pytest.mark.parametrize(("d", "depth", "bias"), [(1, 1, 1), (3, 3, 0), (50, 2, 1), (2, 200, 1)])
def test_near_duplicates_match_mpmath(rng, d, depth, bias, crowded):
    gaps = np.r_[0, 10.0 ** np.arange(-15, 1, 1.5)]
    x1 = np.resize(rng.normal(size=(1 if crowded else len(gaps), d)), (len(gaps), d))
    x2 = x1 + gaps[:, None] * rng.normal(size=x1.shape)
    with mp.workdps(80):
        nngp, ntk = np.transpose(
            [exact_relu(a, b, depth, bias) for a, b in zip(x1, x2, strict=True)]
        )
        distances = [mp.norm(mp.matrix(a) - mp.matrix(b)) for a, b in zip(x1, x2, strict=True)]
        laplace = [float(mp.exp(-r / mp.mpf(1e-9))) for r in distances]
    assert_allclose(ReluNTK(depth, bias)(x1, x2).diagonal(), ntk, rtol=1e-12)
    assert_allclose(ReluNNGP(depth, bias)(x1, x2).diagonal(), nngp, rtol=1e-12)
    assert_allclose(Laplace(1e-9)(x1, x2).diagonal(), laplace, rtol=1e-12, atol=1e-200)


def test_the_program_does_not_grow_with_the_depth():
    x = jnp.ones((2, 3))
    shallow, deep = (str(jax.make_jaxpr(ReluNTK(depth))(x)).count(" = ") for depth in (3, 500))
    assert shallow == deep


@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5, 4.5])
def test_radial_kernels_match_scikit_learn(rng, nu):
    x1, x2 = rng.normal(size=(2, 6, 3))
    assert_allclose(Matern(0.8, nu)(x1, x2), sklearn_kernels.Matern(0.8, nu=nu)(x1, x2), rtol=1e-12)
    assert_allclose(Laplace(nu)(x1, x2), sklearn_kernels.Matern(nu, nu=0.5)(x1, x2), rtol=1e-12)
    assert_allclose(Gaussian(2 * nu**2)(x1, x2), sklearn_kernels.RBF(nu)(x1, x2), rtol=1e-12)


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@given(x=arrays(float, (6, 2), elements=st.floats(-5, 5).map(lambda v: round(v, 9))))
def test_gram_matrices_are_symmetric_and_positive(kernel, x):
    gram = kernel(x)
    assert_allclose(gram, gram.T, atol=1e-13 * gram.max())
    assert np.linalg.eigvalsh(gram)[0] >= -1e-13 * gram.max()


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.compiler
def test_gradients_are_finite_at_cusps_and_right_elsewhere(x64, rng, kernel):
    def total(kernel, x):
        return kernel(x, x).sum()

    differentiate = jax.jit(jax.value_and_grad(total, (0, 1)))
    cusps = jnp.array([[0.0, 0.0], [0.3, 0.4], [0.3, 0.4], [-0.6, -0.8]])
    value, gradients = differentiate(kernel, cusps)
    assert_allclose(value, total(kernel, cusps), rtol=1e-14)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradients))
    x, move = jnp.asarray(rng.normal(size=(2, 4, 2)))
    difference = (total(kernel, x + 1e-6 * move) - total(kernel, x - 1e-6 * move)) / 2e-6
    assert_allclose((differentiate(kernel, x)[1][1] * move).sum(), difference, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("kernel", [ReluNTK(), Laplace(1.0)], ids=repr)
def test_no_array_of_all_differences_is_held(kernel):
    x = jax.ShapeDtypeStruct((300, 200), jnp.float32)
    compiled = jax.jit(jax.value_and_grad(lambda x: kernel(x, x).sum())).lower(x).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 300 * 300 * 200 * 4 / 5


def test_large_matrices_and_their_gradients_do_not_depend_on_the_tiling(x64, rng):
    x, weights = rng.normal(size=(1_501, 20)), rng.normal(size=(1_501, 1_501))
    squares = scipy.spatial.distance.cdist(x, x, "sqeuclidean")
    expected = np.exp(-squares / 30)
    assert_allclose(Gaussian(30.0)(x), expected, rtol=1e-12)
    assert_allclose(Gaussian(30.0)(x[:703], x), expected[:703], rtol=1e-12)
    slope = jax.grad(lambda kernel: (weights * kernel(x)).sum())(Gaussian(30.0)).bandwidth
    assert_allclose(slope, (weights * expected * squares).sum() / 30**2, rtol=1e-10)


def test_kernels_follow_their_inputs_dtype():
    for kernel in (ReluNTK(bias=np.float64(1)), kernels.DotProduct([1.0, 2.0])):
        assert kernel(np.ones((2, 1))).dtype == np.float64
        assert kernel(jnp.ones((2, 1))).dtype == np.float32
        with jax.enable_x64(True):
            assert kernel(np.ones((2, 1), np.float32)).dtype == np.float32
    assert not jax.config.jax_enable_x64


def test_composition_vmap_and_pickle(rng):
    x = rng.normal(size=(4, 2))
    composed = sum([np.float64(2) * Laplace(1.0), ReluNTK() * Gaussian(3.0)])
    assert_allclose(composed(x), 2 * Laplace(1.0)(x) + ReluNTK()(x) * Gaussian(3.0)(x))
    assert pickle.loads(pickle.dumps(composed)) == composed
    batch = jax.vmap(lambda bandwidth: Laplace(bandwidth)(x))(jnp.array([1.0, 2.0]))
    assert_allclose(batch[1], Laplace(2.0)(x), rtol=1e-5)


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: Laplace(-1.0), "bandwidth"),
        (lambda: Gaussian(np.nan), "bandwidth"),
        (lambda: Laplace("wide"), "bandwidth"),
        (lambda: Matern(nu=2.0), "nu"),
        (lambda: ReluNTK(depth=0), "depth"),
        (lambda: -1 * ReluNTK(), "scale"),
        (lambda: SpikySmooth(Laplace(), 0.01), "spike"),
        (lambda: ReluNTK()(np.ones(3)), "shapes"),
        (lambda: ReluNTK()(np.ones((3, 1)), np.ones((3, 2))), "shapes"),
        (lambda: ReluNTK()([[0.0]], [[np.nan]]), "x2 holds NaN"),
    ],
)
def test_bad_input_is_named(make, named):
    with pytest.raises(InputError, match=named):
        make()


def test_a_huge_gram_matrix_is_refused():
    with pytest.raises(TooLargeError, match=r"64,000\.0 GB"):
        ReluNTK()(np.zeros((2_000_000, 1)))


@pytest.mark.slow
def test_imports_change_no_setting_and_leave_neural_tangents_alone(python):
    done = python(
        "-c",
        """if True:
        import sys, jax, matplotlib
        before = dict(jax.config.values), matplotlib.rcParams.copy()
        import repro
        repro.kernels.neural_tangents().stax.Relu()
        repro.regression.interpolate(repro.kernels.Gaussian(), [0, 1], [0, 1])
        repro.runs.run("haas.fig3_nngp", "smoke").plot()._repr_png_()
        assert all(jax.config.values[name] == value for name, value in before[0].items())
        assert dict.__eq__(matplotlib.rcParams, before[1])
        assert not {"neural_tangents", "tensorflow", "matplotlib.pyplot"} & set(sys.modules)
    """,
    )
    assert done.returncode == 0, done.stderr


def test_absent_neural_tangents_names_the_install_command(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(ImportError, match="pip install --no-deps neural-tangents"):
        kernels.neural_tangents()


def test_a_large_gram_matrix_is_that_of_its_rows(rng):
    x1, x2 = rng.normal(size=(700, 20)), rng.normal(size=(4_100, 20))
    x1[-1], x1[300] = x2[-1] + 1e-9, -x2[5]
    rows = [0, 300, 349, 350, 699]
    kernel = kernels.ReluNTK(bias=0.0)
    assert_allclose(kernel(x1, x2)[rows], kernel(x1[rows], x2), rtol=1e-12, atol=1e-14)
