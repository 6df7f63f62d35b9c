"""What the estimators share: input checks, hold-out sets and searchable kernel parameters."""

import dataclasses
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.model_selection import train_test_split
from sklearn.utils.validation import check_is_fitted, validate_data

from repro._core import checks
from repro._core.types import Floats
from repro._core.warn import warn
from repro.errors import InputError
from repro.kernels import Kernel, _require_kernel
from repro.regression import Fit, _gram_diagonal, _gram_product

RandomState: TypeAlias = int | np.random.RandomState | None


def new_rows(estimator: BaseEstimator, X: ArrayLike) -> Floats:
    check_is_fitted(estimator)
    checks.castable("X", X)
    return validate_data(estimator, X, dtype=np.float64, reset=False)


def regression_data(estimator: BaseEstimator, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
    """Checked copies, which later changes to the caller's arrays leave alone."""
    checks.castable("X", X)
    checks.castable("y", y)
    X, y = validate_data(estimator, X, y, dtype=np.float64, multi_output=True, y_numeric=True)
    inputs, targets = checks.sample(X, y)
    return inputs.copy(), targets.copy()


def require_rows_to_choose(name: str, rows: int) -> None:
    if rows < 3:
        raise InputError(f"{name} cannot be chosen from n_samples = {rows}. Give it as a number.")


def hold_out(rows: int, fraction: float, random_state: RandomState) -> tuple[np.ndarray, ...]:
    """The indices of the kept rows, and of the held-out ones."""
    if not 0 < fraction < 1:
        raise InputError(f"validation_fraction must lie in (0, 1); got {fraction}.")
    return train_test_split(np.arange(rows), test_size=fraction, random_state=random_state)


def _parameters(prefix: str, kernel: object) -> dict[str, object]:
    found: dict[str, object] = {}
    for field in dataclasses.fields(kernel) if isinstance(kernel, Kernel) else ():  # type: ignore[arg-type]
        name, value = f"{prefix}__{field.name}", getattr(kernel, field.name)
        found |= {name: value, **_parameters(name, value)}
    return found


def _replaced(kernel: object, path: list[str], value: object) -> object:
    if not path:
        return value
    return dataclasses.replace(
        kernel,  # type: ignore[type-var]
        **{path[0]: _replaced(getattr(kernel, path[0]), path[1:], value)},
    )


class KernelEstimator(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Kernels are immutable, so `kernel__bandwidth` is set by making a new one."""

    kernel: Kernel
    fit_: Fit

    def get_params(self, deep: bool = True) -> dict[str, object]:
        return super().get_params(deep) | (_parameters("kernel", self.kernel) if deep else {})

    def set_params(self, **params: object) -> Self:
        nested = {name: params.pop(name) for name in sorted(params) if name.startswith("kernel__")}
        super().set_params(**params)
        for name, value in nested.items():
            checks.choice("A kernel parameter", name, _parameters("kernel", self.kernel))
            self.kernel = _replaced(self.kernel, name.split("__")[1:], value)  # type: ignore[assignment]
        return self

    def _training_data(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
        _require_kernel("kernel", self.kernel)
        inputs, targets = regression_data(self, X, y)
        probes, distinct = inputs[:16], np.unique(inputs[:2_000], axis=0)
        own = _gram_diagonal(self.kernel, probes)
        totals = _gram_product(self.kernel, probes, distinct, np.ones((len(distinct), 1)))[:, 0]
        if len(distinct) > 1 and (np.abs(totals - own) < 1e-9 * own).all():
            warn(
                f"Under {self.kernel} the rows of X are too far apart to affect each other, so new "
                "rows get predictions near 0. Standardise the features or widen the bandwidth.",
            )
        return inputs, targets

    def predict(self, X: ArrayLike) -> Floats:
        """The fitted function at any number of rows, evaluated in chunks."""
        rows = new_rows(self, X)
        return self.fit_(rows)
