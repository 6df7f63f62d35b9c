"""What the kernel estimators share: their kernel's parameters, and the choice of t or a ridge."""

import dataclasses
from typing import Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Bunch, check_random_state

from repro import regression
from repro._core import checks
from repro._core.types import Floats
from repro._core.warn import warn
from repro.estimators._base import (
    RandomState,
    Regressor,
    hold_out,
    new_rows,
    regression_data,
    require_rows_to_choose,
)
from repro.estimators._copies import Sample, originals
from repro.kernels import Kernel, ReluNTK, _require_kernel

Tune: TypeAlias = Literal["bandwidth", "per_feature"] | None
DEFAULT_KERNEL = ReluNTK()
_GCV_UP_TO = 5_000  # rows; its eigendecomposition then takes some ten seconds
_TUNED_ROWS = 2_000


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


def _warn_if_too_narrow(kernel: Kernel, X: Floats) -> None:
    smooth, *_ = kernel._signal_and_spikes() or [kernel]
    others = np.unique(X[:: 1 + len(X) // 2_000], axis=0)
    probes = others[:: 1 + len(others) // 16]
    values = np.abs(regression._gram_product(smooth, others, probes, np.eye(len(probes))))
    own = regression._gram_diagonal(smooth, probes)
    influence = (values.sum(0) - own) * (1 + len(X) // 2_000)
    # Among very few rows, a kernel of the right width has few neighbours too.
    if len(others) > 1 and np.median(influence - own * (1 if len(others) >= 50 else 1e-9)) < 0:
        warn(
            f"Under {kernel} the rows of X are too far apart to affect each other much, so new "
            "rows get predictions near 0. Standardise the features, widen the bandwidth, or set "
            'tune="bandwidth".'
        )


class KernelEstimator(Regressor):
    """Kernels are immutable, so `kernel__bandwidth` is set by making a new one."""

    kernel: Kernel
    fit_: regression.Fit
    tune: Tune = None
    random_state: RandomState = 0

    def get_params(self, deep: bool = True) -> dict[str, object]:
        return super().get_params(deep) | (_parameters("kernel", self.kernel) if deep else {})

    def set_params(self, **params: object) -> Self:
        nested = {name: params.pop(name) for name in sorted(params) if name.startswith("kernel__")}
        super().set_params(**params)
        for name, value in nested.items():
            checks.choice("A kernel parameter", name, _parameters("kernel", self.kernel))
            self.kernel = _replaced(self.kernel, name.split("__")[1:], value)  # type: ignore[assignment]
        return self

    def _prepare(
        self, X: ArrayLike, y: ArrayLike, weights: ArrayLike | None, ridge: float | str
    ) -> Sample:
        """The sample to fit. It sets `kernel_`, tuned under this ridge or else the best one."""
        _require_kernel("kernel", self.kernel)
        sample, self.kernel_ = self._normalised(regression_data(self, X, y, weights)), self.kernel
        if self.tune is None:
            _warn_if_too_narrow(self.kernel, sample.X)
            return sample
        checks.choice("tune, if not None,", self.tune, ("bandwidth", "per_feature"))
        rows = originals(sample)
        if len(rows.X) > _TUNED_ROWS:
            rows = rows.at(
                check_random_state(self.random_state).permutation(len(rows.X))[:_TUNED_ROWS]
            )
        alpha = None if isinstance(ridge, str) else checks.one_number("The ridge", ridge)
        self.kernel_ = regression._tuned(self.kernel, *rows, self.tune == "per_feature", alpha)
        return sample

    def _refitted(self, X: Floats, y: Floats) -> regression.Fit:
        """The linear smoother that `fit` has settled on, applied to other targets."""
        return regression.interpolate(self.fit_._problem.kernel, X, y, solver="dense")

    def predict(self, X: ArrayLike) -> Floats:
        """The fitted function at any number of rows, evaluated in chunks."""
        rows = new_rows(self, X)
        return self._in_units_of_y(self.fit_(rows))


class PathEstimator(KernelEstimator):
    """An estimator with one parameter that it can choose along the regularisation path."""

    solver: str
    validation_fraction: float

    def _choose(
        self, name: str, sample: Sample, candidates: ArrayLike | None = None
    ) -> tuple[Bunch, float, regression.Fit | None]:
        """The path of parameter `name`, "t" or a ridge; its best value; perhaps its fit."""
        method, split = getattr(self, name), None
        checks.choice(f"{name}, if not a number,", method, ("auto", "gcv", "validation"))
        if candidates is not None:
            candidates = checks.positive("candidates", candidates).flatten()
            checks.count("The number of candidates", len(candidates))
        rows = originals(sample)
        require_rows_to_choose(name, rows)
        if method == "validation" or (method == "auto" and len(rows.X) > _GCV_UP_TO):
            split = hold_out(name, rows, self.validation_fraction, self.random_state)
        parameter = "t" if name == "t" else "alpha"
        path = regression._choose(parameter, self.kernel_, *rows, candidates, split, self.solver)
        values = path.values if candidates is None else candidates
        best, judged = float(values[path.best]), path.errors < np.inf
        if not judged.any():
            warn(
                f"Every candidate for {name} nearly interpolates, where GCV cannot judge, so the "
                f'mildest was taken. Add milder candidates, or use {name}="validation".',
                ConvergenceWarning,
            )
        elif path.is_cut_short:
            warn(
                f"The best {name}, {best:.3g}, is at the end of the candidates, and the error "
                "still falls steeply there. Try values beyond it.",
                ConvergenceWarning,
            )
        errors = path.errors * np.mean(np.square(self.y_std_))
        fit = path.fit if len(rows.X) >= len(sample.X) else None
        return Bunch(**{name: values, "error": errors, "judged": judged}), best, fit
