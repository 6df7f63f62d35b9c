"""Interpolation that generalises."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from repro import kernels, regression
from repro._core import checks
from repro._core.types import Floats
from repro.errors import InputError
from repro.estimators._base import RandomState
from repro.estimators._copies import units
from repro.estimators._kernel_base import DEFAULT_KERNEL, PathEstimator, Tune
from repro.estimators._precomputed import is_precomputed
from repro.estimators._units import NormalizeX


def _narrow_bandwidth(X: Floats) -> float:
    distinct = np.unique(X.reshape(len(X), -1), axis=0)
    closest = KDTree(distinct).query(distinct, k=2)[0][:, 1].min() if len(distinct) > 1 else 1e-6
    return float(closest) / 1_000


class SpikySmoothRegressor(PathEstimator):
    """Interpolation with kernel + rho·Laplace(gamma), after Haas et al.

    It passes through the data, and elsewhere predicts as ridge regression with alpha = rho.

    Args:
        kernel: Any kernel. Its fields can be searched, as `kernel__bandwidth`.
        rho: The spike's height, or a way to choose it, as for the alpha of `KernelRidgeRegressor`.
        gamma: The spike's width. "auto" is a thousandth of the least distance between rows.
        validation_fraction: The share of rows that "validation" holds out.
        solver: As in `regression.ridge`.
        random_state: The seed of the held-out part.
        normalize_x: Scale the columns of X. "auto" does unless you gave a bandwidth, or
            gamma.
        normalize_y: Centre and scale y for the fit. Predictions are in the units of y.
        tune: "bandwidth" or "per_feature" chooses one bandwidth, or one for each feature, by the
            marginal likelihood. A kernel without a bandwidth has its inputs rescaled.

    Attributes:
        rho_: The height.
        gamma_: The width.
        kernel_: The smooth kernel, with the bandwidths that were used.
        fit_: The `regression.Fit`, from (X − x_mean_)/x_std_ to (y − y_mean_)/y_std_.
        path_: If rho was chosen, `path_.rho` and `path_.error` hold the candidates and
            their errors.

    Example:
        >>> from repro.estimators import SpikySmoothRegressor
        >>> model = SpikySmoothRegressor(rho=1.0, normalize_y=False).fit([[0]], [4])
        >>> model.predict([[0]]).round(9), model.signal([[0]]).round(9)
        (array([4.]), array([3.]))
    """

    def __init__(
        self,
        kernel: kernels.Kernel = DEFAULT_KERNEL,
        rho: float | str = "auto",
        gamma: float | str = "auto",
        *,
        validation_fraction: float = 0.2,
        solver: str = "auto",
        random_state: RandomState = 0,
        normalize_x: NormalizeX = "auto",
        normalize_y: bool = True,
        tune: Tune = None,
    ) -> None:
        self.kernel, self.rho, self.gamma, self.solver = kernel, rho, gamma, solver
        self.validation_fraction, self.random_state = validation_fraction, random_state
        self.normalize_x, self.normalize_y, self.tune = normalize_x, normalize_y, tune

    def _has_own_units(self, X: Floats) -> bool:
        return super()._has_own_units(X) or not isinstance(self.gamma, str)

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit to the rows. Weights matter only where they are 0, and among rows with equal x."""
        if is_precomputed(self.kernel):
            raise InputError(
                'A spike needs the examples themselves, which kernel="precomputed" does not have. '
                "At new rows, KernelRidgeRegressor predicts what this estimator would."
            )
        sample = self._prepare(X, y, sample_weight, groups, ridge=self.rho)
        X, y, weights, _ = sample
        gamma = (
            _narrow_bandwidth(X) if self.gamma == "auto" else checks.one_number("gamma", self.gamma)
        )
        if isinstance(self.rho, str):
            # Equal rows share one spike, and so count once in all.
            rows = units(sample)
            shares = rows.weights / np.bincount(site := rows.sites(), rows.weights)[site]
            path, rho, _ = self._choose("rho", rows._replace(weights=shares))
        else:
            path, rho = None, checks.one_number("rho", self.rho)
        kernel = kernels.SpikySmooth(self.kernel_, kernels.Laplace(gamma), rho)
        self.fit_ = regression.interpolate(kernel, X, y, solver=self.solver, weights=weights)
        self.rho_, self.gamma_, self.path_ = rho, gamma, path
        return self

    def signal(self, X: ArrayLike) -> Floats:
        """The smooth part of the prediction."""
        rows = self._new_rows(X)
        return self._in_units_of_y(self.fit_.signal(rows))

    def spikes(self, X: ArrayLike) -> Floats:
        """The rest: the residual at the training rows, and 0 away from them."""
        rows = self._new_rows(X)
        return self.y_std_ * self.fit_.spikes(rows)
