"""Derivatives of the kernels, and what users do with kernels of their own."""

import pickle
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process.kernels import Matern as TheirMatern

from repro import estimators, kernels, regression
from repro.errors import InputError


def of_a_pair(kernel):
    """k as a function of x and x' in one vector."""
    return lambda z: kernel.evaluate(*z.reshape(2, 1, -1))[0, 0]


@pytest.mark.parametrize(("nu", "factor"), [(1.5, 3), (2.5, 5 / 3), (7.5, 15 / 13), (np.inf, 1)])
def test_matern_has_its_curvature_at_equal_points(x64, rng, nu, factor):
    hessian = jax.jit(jax.hessian(of_a_pair(kernels.Matern(2.0, nu))))(np.tile([0.3, -1.0], 2))
    assert_allclose(hessian, factor / 4 * np.kron([[-1, 1], [1, -1]], np.eye(2)), atol=1e-12)
    x = rng.normal(size=(4, 2))
    assert_allclose(kernels.Matern(2.0, nu)(x), TheirMatern(2.0, nu=nu)(x), rtol=1e-10)


@pytest.mark.parametrize(
    ("kernel", "point"),
    [
        (kernels.ReluNNGP(depth=3), [0.3, 0.3]),
        (kernels.ActivationNTK(jax.nn.softplus, "plain"), [0.0, 0.4]),
        (kernels.ActivationNTK(jnp.tanh, "haas", depth=2), [0.0, 0.0]),
    ],
)
@pytest.mark.slow
@pytest.mark.compiler
def test_second_derivatives_at_singular_coordinates_are_the_limits_of_their_neighbours(
    x64, kernel, point
):
    f, steps = jax.jit(of_a_pair(kernel)), 1e-4 * np.eye(2)
    differences = [
        [(f(point + a + b) - f(point + a - b) - f(point - a + b) + f(point - a - b)) for a in steps]
        for b in steps
    ]

    @jax.jit  # one entry at a time, which compiles in far less time than `jacfwd`
    def bend(z, a, b):
        return jax.jvp(lambda z: jax.jvp(f, (z,), (a,))[1], (z,), (b,))[1]

    hessian = [[bend(np.array(point), a, b) for a in np.eye(2)] for b in np.eye(2)]
    assert_allclose(hessian, np.array(differences) / 4e-8, rtol=1e-3, atol=1e-3)


class Own(kernels.Kernel):
    function: Callable

    def evaluate(self, x1, x2):
        return self.function(x1 @ x2.T)


@pytest.mark.parametrize("solver", ["auto", "dense", "lanczos"])
@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda t: jnp.tanh(t / 3 - 1), "not positive semi-definite"),
        (jnp.triu, "not symmetric"),
        (jnp.diag, r"must return an array \(n1, n2\)"),
    ],
)
def test_what_is_no_kernel_is_named_by_every_solver(rng, solver, function, cause):
    with pytest.raises(InputError, match=cause):
        regression.ridge(
            Own(function), rng.normal(size=(200, 10)), np.ones(200), 5.0, solver=solver
        )


def test_whole_numbers_flags_and_texts_stay_pythons(rng):
    class Power(kernels.Kernel):
        degree: int
        columns: tuple[int, ...] = (0, 1)
        offset: float = 1
        name: str = "plain"

        def evaluate(self, x1, x2):
            assert self.name == "plain"
            inner = self.offset + sum(jnp.outer(x1[:, i], x2[:, i]) for i in self.columns)
            return sum(inner**k for k in range(self.degree))

    x = rng.normal(size=(5, 2))
    gram = 1 + (1 + x @ x.T) + (1 + x @ x.T) ** 2
    assert_allclose(Power(np.int64(3))(x), gram)
    fitted = regression.ridge(2 * Power(3), x, x[:, 0], 2.0)(x)
    assert_allclose(fitted, gram @ np.linalg.solve(gram + np.eye(5), x[:, 0]))
    assert jax.tree.leaves(Power(3)) == [1]


def test_kernels_are_compared_by_their_values():
    a, same, other = (
        kernels.DotProduct(b) + kernels.Laplace() for b in ([1, 2], [1.0, 2.0], [1, 3])
    )
    assert a == same != other != kernels.Laplace() != kernels.Gaussian()
    assert len({a, same, other}) == 2


def test_the_largest_learning_rate_is_where_descent_turns_unstable(rng):
    gram = kernels.ReluNTK()(rng.normal(size=(6, 2)))
    largest = kernels.neural_tangents().predict.max_learning_rate
    assert_allclose(np.linalg.eigvalsh(np.eye(6) - largest(gram) * gram / 6)[0], -1)
    assert_allclose(largest(np.multiply.outer(gram, np.eye(3))), largest(gram, y_train_size=18))


@pytest.mark.slow
def test_an_estimator_with_a_stax_kernel_opens_in_another_process(stax, python, tmp_path):
    kernel = kernels.StaxKernel(stax.serial(stax.Dense(1, 1, 1), stax.Erf(), stax.Dense(1))[2])
    model = estimators.KernelRidgeRegressor(kernel, 1.0).fit([[0], [1]], [1, 3])
    (tmp_path / "model").write_bytes(pickle.dumps(model))
    done = python("-c", "import pickle; print(pickle.load(open('model', 'rb')).predict([[2]])[0])")
    assert done.returncode == 0, done.stderr
    assert_allclose(float(done.stdout), model.predict([[2]])[0])


def test_a_path_of_large_ridges_does_not_hide_an_indefinite_kernel(rng):
    x, y = rng.normal(size=(600, 3)), rng.normal(size=600)
    with pytest.raises(InputError, match="not positive semi-definite"):
        regression.ridge(Own(jnp.tanh), x, y, [1e3, 1e4], solver="dense")
