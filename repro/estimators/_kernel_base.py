"""What the kernel estimators share: their kernel's parameters, and the choice of t or a ridge."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Bunch, Tags, check_random_state

from repro import regression
from repro._core import checks, memory
from repro._core.types import Floats
from repro._core.warn import warn
from repro.errors import InputError
from repro.estimators import _precomputed
from repro.estimators._base import (
    RandomState,
    hold_out,
    new_rows,
    regression_data,
    require_rows_to_choose,
    seed_of,
)
from repro.estimators._copies import originals, units
from repro.estimators._precomputed import is_precomputed
from repro.estimators._sample import Sample
from repro.estimators._units import Estimator, Regressor
from repro.kernels import Kernel, ReluNTK, _Matrix, _require_kernel

Tune: TypeAlias = Literal["bandwidth", "per_feature"] | None
GivenKernel: TypeAlias = Kernel | Literal["precomputed"]
DEFAULT_KERNEL = ReluNTK()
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
    smooth, *_ = kernel.signal_and_spikes() or [kernel]
    others = np.unique(X[:: 1 + len(X) // 2_000], axis=0)
    probes = others[:: 1 + len(others) // 16]
    values = np.abs(regression.gram_product(smooth, others, probes, np.eye(len(probes))))
    own = regression.gram_product(smooth, probes, probes, np.eye(len(probes))).diagonal()
    influence = (values.sum(0) - own) * (1 + len(X) // 2_000)
    # Among very few rows, a kernel of the right width has few neighbours too.
    if len(others) > 1 and np.median(influence - own * (1 if len(others) >= 50 else 1e-9)) < 0:
        warn(
            f"Under {kernel} the rows of X are too far apart to affect each other much, so new "
            "rows all get about the same prediction. Widen the bandwidth, leave it unset, or set "
            'tune="bandwidth".'
        )


class WithKernel(Estimator):
    """Kernels are immutable, so `kernel__bandwidth` is set by making a new one."""

    kernel: Any  # a Kernel, or "precomputed"
    kernel_: Kernel

    def get_params(self, deep: bool = True) -> dict[str, object]:
        return super().get_params(deep) | (_parameters("kernel", self.kernel) if deep else {})

    def set_params(self, **params: object) -> Self:
        nested = {name: params.pop(name) for name in sorted(params) if name.startswith("kernel__")}
        super().set_params(**params)
        for name, value in nested.items():
            checks.choice("A kernel parameter", name, _parameters("kernel", self.kernel))
            self.kernel = _replaced(self.kernel, name.split("__")[1:], value)  # type: ignore[assignment]
        return self

    def _has_own_units(self, X: Floats) -> bool:
        return self.kernel.has_units() or self.kernel.takes_codes(X.shape[1:])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_precomputed(self.kernel)
        return tags

    def _takes_images(self) -> bool:
        if not is_precomputed(self.kernel):
            _require_kernel("kernel", self.kernel)
        return isinstance(self.kernel, Kernel) and self.kernel.takes_images()

    def _examples(self, rows: Floats) -> Floats:
        """A precomputed matrix becomes `kernel_`, and its rows their numbers."""
        if not is_precomputed(self.kernel):
            return rows
        self.kernel_ = _Matrix.of(matrix := _precomputed.checked(rows))
        return _precomputed.numbers(matrix)

    def _with_standard_x(self, sample: Sample) -> Sample:
        if is_precomputed(self.kernel):
            self.x_mean_, self.x_std_, self._fences = 0.0, 1.0, (-np.inf, np.inf)
            return sample
        return super()._with_standard_x(sample)

    def _new_rows(self, X: ArrayLike) -> Floats:
        return new_rows(self, X, self._takes_images())

    def _predicted(self, fit: regression.Fit, rows: Floats) -> Floats:
        return _precomputed.predicted(fit, rows) if is_precomputed(self.kernel) else fit(rows)


class KernelEstimator(Regressor, WithKernel):
    fit_: regression.Fit
    tune: Tune = None
    random_state: RandomState = 0

    def _prepare(
        self,
        X: ArrayLike,
        y: ArrayLike,
        weights: ArrayLike | None,
        groups: ArrayLike | None,
        ridge: float | str,
    ) -> Sample:
        """The sample to fit. It sets `kernel_`, tuned under this ridge or else the best one."""
        sample = regression_data(self, X, y, weights, groups, self._takes_images())
        if self.tune is not None:
            _precomputed.refuse(self.kernel, "tune")
            if sample.X.ndim > 2 or self.kernel.takes_codes(sample.X.shape[1:]):
                raise InputError("tune rescales the columns of a table. Leave it None here.")
        if is_precomputed(self.kernel):
            return sample
        flat = sample.X.reshape(len(sample.X), -1)
        offsets = flat - np.average(flat, axis=0, weights=sample.weights)
        radius = np.average((offsets**2).sum(1), weights=sample.weights) ** 0.5
        self.kernel_ = self.kernel.with_length(float(radius) if np.ptp(sample.X, 0).any() else 1.0)
        if self.tune is None:
            is_cheap = sample.X.ndim == 2 and not self.kernel.work_per_row(sample.X.shape[1:])
            if self.kernel.has_units() and is_cheap:
                _warn_if_too_narrow(self.kernel_, sample.X)
            return sample
        checks.choice("tune, if not None,", self.tune, ("bandwidth", "per_feature"))
        rows = originals(units(sample))
        if len(rows.X) > _TUNED_ROWS:
            rows = rows.at(
                check_random_state(self.random_state).permutation(len(rows.X))[:_TUNED_ROWS]
            )
        alpha = None if isinstance(ridge, str) else checks.one_number("The ridge", ridge)
        self.kernel_ = regression.tune(
            self.kernel_,
            rows.X,
            rows.y,
            per_feature=self.tune == "per_feature",
            alpha=alpha,
            weights=rows.weights,
        )
        return sample

    def _refitted(self, X: Floats, y: Floats) -> regression.Fit:
        return regression.interpolate(self.fit_.kernel, X, y, solver="dense")

    def smoother(self, X: ArrayLike) -> Callable[[ArrayLike], Floats]:
        """A function of new rows: the weight that each target of X has in their predictions.

        It holds the settings that `fit` has chosen fixed, so the prediction is linear in y.
        """
        _precomputed.refuse(self.kernel, "The smoother")
        rows = self._new_rows(X)
        memory.require(
            f"The smoother of {len(rows):,} rows", 80 * len(rows) ** 2, "Use fewer rows."
        )
        mean = 1 / len(rows) if self.normalize_y else 0
        fit = self._refitted(rows, np.eye(len(rows)) - mean)
        return lambda new: fit(self._new_rows(new)) + mean

    def predict(self, X: ArrayLike) -> Floats:
        """The fitted function at any number of rows, evaluated in chunks."""
        rows = self._new_rows(X)
        return self._in_units_of_y(self._predicted(self.fit_, rows))


class PathEstimator(KernelEstimator):
    """An estimator with one parameter that it can choose along the regularisation path."""

    solver: str
    validation_fraction: float

    def _approximated(
        self, name: str, rows: Sample, candidates: ArrayLike | None, held: np.ndarray | None
    ) -> Any:  # noqa: ANN401, the result of `regression.choose`
        """The path on Nyström's features, if this estimator takes them for these rows."""
        return None

    def _choose(
        self, name: str, rows: Sample, candidates: ArrayLike | None = None
    ) -> tuple[Bunch, float, regression.Fit | None]:
        """The path of `name` on a sample's `units`; its best value; perhaps its fit."""
        method, split = getattr(self, name), None
        checks.choice(f"{name}, if not a number,", method, ("auto", "gcv", "validation"))
        require_rows_to_choose(name, rows)
        if method == "validation":
            split = hold_out(name, rows, self.validation_fraction, self.random_state)
        is_whole = True
        if method == "gcv":  # it holds nothing out, so copies must count once
            is_whole, rows = len((counted := originals(rows)).X) == len(rows.X), counted
        parameter = "t" if name == "t" else "alpha"
        approximate = self._approximated(name, rows, candidates, split[1] if split else None)
        path = approximate or regression.choose(
            parameter,
            self.kernel_,
            rows.X,
            rows.y,
            weights=rows.weights,
            candidates=candidates,
            split=split,
            solver=self.solver,
            groups=rows.groups,
            seed=seed_of(self.random_state),
            method="gcv" if method == "gcv" else "auto",
        )
        values = (
            path.values
            if candidates is None
            else checks.numbers("candidates", candidates).flatten()
        )
        best, judged = float(values[path.best]), path.errors < np.inf
        if not judged.any():
            warn(
                f"Every candidate for {name} nearly interpolates, where GCV cannot judge, so the "
                f'mildest was taken. Add milder candidates, or use {name}="auto".',
                ConvergenceWarning,
            )
        elif path.is_cut_short:
            warn(
                f"The best {name}, {best:.3g}, is at the end of the candidates, and the error "
                "still falls steeply there. Try values beyond it.",
                ConvergenceWarning,
            )
        errors = path.errors * np.mean(np.square(self.y_std_))
        fit = path.fit if is_whole else None
        return Bunch(**{name: values, "error": errors, "judged": judged}), best, fit
