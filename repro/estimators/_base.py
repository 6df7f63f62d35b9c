"""What the estimators share: input checks, the scale of the targets, and hold-out sets."""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.model_selection import train_test_split
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from repro._core import checks
from repro._core.types import Floats
from repro._core.warn import warn
from repro.errors import InputError
from repro.estimators._copies import Sample, merged

RandomState: TypeAlias = int | np.random.RandomState | None
_FAR_FROM_ZERO = 10  # standard deviations of y


def new_rows(estimator: BaseEstimator, X: ArrayLike, images: bool = False) -> Floats:
    check_is_fitted(estimator)
    checks.castable("X", X)
    return validate_data(estimator, X, dtype=np.float64, reset=False, allow_nd=images)


def regression_data(
    estimator: BaseEstimator,
    X: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike | None,
    images: bool = False,
) -> Sample:
    """Checked copies, which later changes to the caller's arrays leave alone."""
    checks.castable("X", X)
    checks.castable("y", y)
    rows, y = validate_data(
        estimator, X, y, dtype=np.float64, multi_output=True, y_numeric=True, allow_nd=images
    )
    return merged(
        rows, checks.targets(y, len(rows)), checks.weights("sample_weight", weights, len(rows))
    )


def classification_data(
    estimator: BaseEstimator, X: ArrayLike, y: ArrayLike, weights: ArrayLike | None, images: bool
) -> tuple[np.ndarray, Sample]:
    """The classes, and the rows with one-hot targets."""
    checks.castable("X", X)
    rows, labels = validate_data(estimator, X, y, dtype=np.float64, allow_nd=images)
    check_classification_targets(labels)
    each = checks.weights("sample_weight", weights, len(rows))
    classes = np.unique(labels[each > 0])
    if len(classes) < 2:
        raise InputError("y holds only one class; a classifier needs two or more.")
    return classes, merged(rows, (labels[:, None] == classes).astype(float), each)


def hold_out(
    name: str, sample: Sample, fraction: float, random_state: RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the kept rows, and of those held out to choose `name`."""
    require_rows_to_choose(name, sample)
    if not 0 < fraction < 1:
        raise InputError(f"validation_fraction must lie in (0, 1); got {fraction}.")
    return train_test_split(np.arange(len(sample.X)), test_size=fraction, random_state=random_state)


def require_rows_to_choose(name: str, sample: Sample) -> None:
    if (rows := len(sample.X)) < 3:
        raise InputError(f"{name} cannot be chosen from n_samples = {rows}. Give it as a number.")


class Regressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """It fits (y − y_mean_)/y_std_. The defaults here also serve models stored without these."""

    normalize_y: bool = False
    y_mean_: Floats | float = 0.0
    y_std_: Floats | float = 1.0

    def _normalised(self, sample: Sample) -> Sample:
        if not isinstance(self.normalize_y, bool | np.bool_):
            raise InputError(f"normalize_y must be True or False; got {self.normalize_y!r}.")
        mean = np.average(sample.y, axis=0, weights=sample.weights)
        std = np.sqrt(np.average((sample.y - mean) ** 2, axis=0, weights=sample.weights))
        varies = np.ptp(sample.y, axis=0) > 0
        self.y_mean_, self.y_std_ = (
            (mean, np.where(varies, std, 1)) if self.normalize_y else (0.0, 1.0)
        )
        if not self.normalize_y and (varies & (np.abs(mean) > _FAR_FROM_ZERO * std)).any():
            warn(
                f"The mean of y is more than {_FAR_FROM_ZERO} standard deviations from 0, toward "
                "which this model pulls its predictions. Set normalize_y=True."
            )
        return sample._replace(y=(sample.y - self.y_mean_) / self.y_std_)

    def _in_units_of_y(self, values: Floats) -> Floats:
        return self.y_mean_ + self.y_std_ * values
