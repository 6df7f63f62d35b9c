"""Bandwidths chosen by gradient, on the marginal likelihood of a Gaussian process."""

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
import scipy.optimize
from jaxtyping import Array
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from repro._core import checks, memory, precision, progress
from repro._core.types import Floats
from repro._core.warn import warn
from repro.kernels import Kernel, _evaluated, _require_kernel

_LEVEL = 1e-2  # of the criterion's slope in a log length; no more than this may be left at the end
_LOG_RANGE = 8.0  # how far a length may move from where it starts
_MOST_STEPS, _SINGULAR = 100, 1e3
_LEAST_NOISE, _FIRST_NOISE, _MOST_NOISE = 1e-9, 0.05, 1e3  # as shares of the mean K(x, x)


@jax.jit
def _gram(kernel: Kernel, x: Array, log_lengths: Array) -> Array:
    scaled = x * jnp.exp(-log_lengths)[None]
    return _evaluated(kernel, scaled, scaled)


@jax.jit
def _pulled_back(kernel: Kernel, x: Array, log_lengths: Array, slope: Array) -> Array:
    return jax.grad(lambda logs: jnp.vdot(_gram(kernel, x, logs), slope))(log_lengths)


def _criterion(matrix: Floats, y: Floats) -> tuple[float, Floats] | None:
    """−log likelihood for each target, at each output's best amplitude; and its slope in K."""
    factor, failed_at = scipy.linalg.lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failed_at:
        return None
    (n, k), solved = y.shape, scipy.linalg.cho_solve((factor, True), y, check_finite=False)
    norms = (y * solved).sum(0)
    value = np.log(norms).mean() / 2 + np.log(factor.diagonal()).mean()
    lower = scipy.linalg.lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    lower[np.diag_indices(n)] /= 2  # it meets only symmetric changes of K, so one triangle will do
    return value, lower.T / n - (solved / (2 * k * norms)) @ solved.T


def tune(
    kernel: Kernel,
    x: ArrayLike,
    y: ArrayLike,
    *,
    per_feature: bool = False,
    alpha: float | None = None,
    weights: ArrayLike | None = None,
) -> Kernel:
    """Choose bandwidths by the marginal likelihood of a Gaussian process.

    Args:
        kernel: Any kernel. One without a bandwidth has its inputs rescaled.
        x: Inputs (n, d). Each step takes time n³.
        y: Targets (n,) or (n, outputs).
        per_feature: Choose a bandwidth for each feature, in place of one for all.
        alpha: The ridge. By default it is chosen too.
        weights: One for each row. The variance of its noise is alpha over that.

    Returns:
        The kernel with those bandwidths. If the search does not converge, it warns.

    Example:
        >>> import numpy as np
        >>> from repro.kernels import Gaussian
        >>> from repro.regression import tune
        >>> x = np.linspace(0, 50, 40)
        >>> tune(Gaussian(), x, np.sin(x / 8) + np.cos(x**2) / 9).bandwidth > 100
        True
    """
    _require_kernel("kernel", kernel)
    x, y = checks.sample(x, y)
    weights = checks.weights("weights", weights, len(x))
    x, y, weights = x[weights > 0], y[weights > 0], weights[weights > 0]
    memory.require(f"Tuning on {len(x):,} points", 160 * len(x) ** 2, "Tune on a sample of them.")
    y = y.reshape(len(y), -1)
    # A constant output is fitted ever better by an ever wider kernel, and would outvote the others.
    y = y[:, np.ptp(y, axis=0) > 8 * np.finfo(float).eps * np.abs(y).max(0)]
    spreads = np.where(np.ptp(x, axis=0) > 0, x.std(0), 0)
    if not (y.size and spreads.any()):
        return kernel
    # At first, two typical rows are about as far apart as the kernel is wide.
    lengths = np.where(spreads > 0, spreads, spreads.max()) * len(spreads) ** 0.5
    lengths = lengths if per_feature else np.array([np.linalg.norm(spreads)])
    start = np.log(lengths / max(kernel.length_scales(), default=1.0))

    with precision.float64(), progress.bar("tuning", None, unit="step") as bar:
        own, rows = precision.cast((kernel, x), np.float64)
        typical = weights.mean() * float(np.asarray(_gram(own, rows, start)).diagonal().mean())

        def objective(logs: Floats) -> tuple[float, Floats]:
            noise, matrix = np.exp(logs[-1]) / weights, np.array(_gram(own, rows, logs[:-1]))
            matrix[np.diag_indices_from(matrix)] += noise
            bar.update()
            if not (np.isfinite(matrix).all() and (judged := _criterion(matrix, y))):
                return _SINGULAR, np.zeros_like(logs)  # the line search steps back from here
            value, slope = judged
            return value, np.r_[_pulled_back(own, rows, logs[:-1], slope), slope.diagonal() @ noise]

        noises = typical * np.array([_LEAST_NOISE, _FIRST_NOISE, _MOST_NOISE])
        least, first, most = np.log(noises if alpha is None else [max(alpha, noises[0])] * 3)
        bounds = [*np.c_[start - _LOG_RANGE, start + _LOG_RANGE], (least, most)]
        found = scipy.optimize.minimize(
            objective,
            np.r_[start, first],
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            options={"maxiter": _MOST_STEPS, "ftol": 1e-6, "gtol": 1e-4, "maxcor": 30},
        )
    best = found.x
    left = np.abs(np.clip(best - found.jac, *np.transpose(bounds)) - best).max()
    if found.fun == _SINGULAR or left > (1e-4 if found.nit >= _MOST_STEPS else _LEVEL):
        warn(
            f"Tuning did not converge, and ended after {found.nit} steps. Add a ridge, take a "
            "less smooth kernel, or give the bandwidth as a number.",
            ConvergenceWarning,
        )
    return kernel.stretched(np.exp(best[:-1]) if per_feature else float(np.exp(best[0])))
