"""What the estimators share: checks of their input, and hold-out sets."""

import math
import threading
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from repro._core import checks, memory
from repro._core.types import Floats
from repro.errors import InputError, TooLargeError
from repro.estimators._sample import Sample
from repro.estimators._units import Estimator, Regressor

Network: TypeAlias = Any  # whatever the trainers take
RandomState: TypeAlias = int | np.random.RandomState | None
_MOST_CLASSES = 5_000
# scikit-learn's checks swap the process's warning filters, which two threads would leave swapped.
_CHECKING = threading.RLock()


def new_rows(estimator: Estimator, X: ArrayLike, images: bool = False) -> Floats:
    """Checked rows, in the units of the fit."""
    check_is_fitted(estimator)
    checks.castable("X", X)
    with _CHECKING:
        rows = validate_data(estimator, X, dtype=np.float64, reset=False, allow_nd=images)
    if np.ndim(estimator.x_mean_):
        checks.examples("X", rows, np.shape(estimator.x_mean_))
    return estimator._standard_x(rows)


def _numbered(groups: ArrayLike | None, n: int) -> np.ndarray | None:
    return None if groups is None else checks.groups(groups, n)


def regression_data(
    estimator: Regressor,
    X: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike | None,
    groups: ArrayLike | None,
    images: bool = False,
) -> Sample:
    """Checked copies in the units of the fit, which changes to the caller's arrays leave alone."""
    checks.castable("X", X)
    checks.castable("y", y)
    with _CHECKING:
        rows, y = validate_data(
            estimator, X, y, dtype=np.float64, multi_output=True, y_numeric=True, allow_nd=images
        )
    rows, n = estimator._examples(rows), len(rows)
    each = checks.weights("sample_weight", weights, n)
    sample = Sample(rows, checks.targets(y, n), each, _numbered(groups, n)).merged()
    return estimator._with_standard_y(estimator._with_standard_x(sample))


def labelled_rows(
    estimator: Estimator,
    X: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike | None,
    groups: ArrayLike | None,
    images: bool,
) -> tuple[np.ndarray, Sample]:
    """The classes, and the rows as they were given, with one-hot targets."""
    checks.castable("X", X)
    with _CHECKING:
        rows, labels = validate_data(estimator, X, y, dtype=np.float64, allow_nd=images)
        check_classification_targets(labels)
    rows, each = estimator._examples(rows), checks.weights("sample_weight", weights, len(rows))
    classes = np.unique(labels[each > 0])
    if len(classes) < 2:
        raise InputError("y holds only one class; a classifier needs two or more.")
    if len(classes) > _MOST_CLASSES:
        raise TooLargeError(
            f"y holds {len(classes):,} classes, and the most is {_MOST_CLASSES:,}. If it is a "
            "measurement, use a regressor."
        )
    # The one-hot labels, and the copies that sorting and fitting make of them.
    size = 80 * len(rows) * len(classes)
    memory.require(f"{len(rows):,} rows of {len(classes):,} classes", size, "Merge rare classes.")
    sample = Sample(
        rows, (labels[:, None] == classes).astype(float), each, _numbered(groups, len(rows))
    )
    return classes, sample


def decisions(outputs: Floats) -> Floats:
    return outputs if outputs.shape[1] > 2 else outputs[:, 1] - outputs[:, 0]


def hold_out(
    name: str, sample: Sample, fraction: float, random_state: RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the kept rows, and of the whole groups held out to choose `name`."""
    count = require_rows_to_choose(name, sample)
    if not 0 < fraction < 1:
        raise InputError(f"validation_fraction must lie in (0, 1); got {fraction}.")
    held = check_random_state(random_state).permutation(count)[
        : min(math.ceil(fraction * count), count - 1)
    ]
    is_held = np.isin(sample.groups, held)  # type: ignore[arg-type]
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)


def require_rows_to_choose(name: str, sample: Sample) -> int:
    """The number of the sample's groups."""
    if (rows := len(sample.X)) < 3:
        raise InputError(f"{name} cannot be chosen from n_samples = {rows}. Give it as a number.")
    if not np.any(sample.groups):  # type: ignore[arg-type]
        raise InputError(
            f"All rows have one group, so none can be held out. Give {name} as a number."
        )
    return int(np.max(sample.groups)) + 1  # type: ignore[arg-type]


def seed_of(random_state: RandomState) -> int:
    return int(check_random_state(random_state).randint(2**31))
