"""Bandwidths chosen by gradient, on the marginal likelihood of a Gaussian process."""

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
import scipy.optimize
from jaxtyping import Array

from repro._core import precision, progress
from repro._core.types import Floats
from repro.kernels import Kernel, _evaluated

_LOG_RANGE = 8.0  # how far a length may move from where it starts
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


def _tuned(
    kernel: Kernel, x: Floats, y: Floats, weights: Floats, per_feature: bool, alpha: float | None
) -> Kernel:
    """The kernel with the best bandwidths under the ridge alpha, or else under the best ridge."""
    y = y.reshape(len(y), -1)
    y, spreads = y[:, y.any(0)], np.where(np.ptp(x, axis=0) > 0, x.std(0), 0)
    if not (y.size and spreads.any()):
        return kernel
    # At first, two typical rows are about as far apart as the kernel is wide.
    lengths = np.where(spreads > 0, spreads, spreads.max()) * len(spreads) ** 0.5
    lengths = lengths if per_feature else np.array([np.linalg.norm(spreads)])
    start = np.log(lengths / max(kernel._widths(), default=1.0))

    with precision.float64(), progress.bar("tuning", None, unit="step") as bar:
        own, rows = precision.cast((kernel, x), np.float64)
        typical = weights.mean() * float(np.asarray(_gram(own, rows, start)).diagonal().mean())

        def objective(logs: Floats) -> tuple[float, Floats]:
            noise, matrix = np.exp(logs[-1]) / weights, np.array(_gram(own, rows, logs[:-1]))
            matrix[np.diag_indices_from(matrix)] += noise
            bar.update()
            if not (np.isfinite(matrix).all() and (found := _criterion(matrix, y))):
                return 1e3, np.zeros_like(logs)  # the line search steps back from here
            value, slope = found
            return value, np.r_[_pulled_back(own, rows, logs[:-1], slope), slope.diagonal() @ noise]

        noises = typical * np.array([_LEAST_NOISE, _FIRST_NOISE, _MOST_NOISE])
        least, first, most = np.log(noises if alpha is None else [max(alpha, noises[0])] * 3)
        bounds = [*np.c_[start - _LOG_RANGE, start + _LOG_RANGE], (least, most)]
        best = scipy.optimize.minimize(
            objective, np.r_[start, first], jac=True, method="L-BFGS-B", bounds=bounds,
            options={"maxiter": 100, "ftol": 1e-6, "gtol": 1e-4, "maxcor": 30},
        ).x  # fmt: skip
    return kernel._stretched(np.exp(best[:-1]) if per_feature else float(np.exp(best[0])))
