"""The units in which an estimator fits: standardised columns of X and of y."""

from typing import Literal, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin

from repro._core.types import Floats
from repro.errors import InputError
from repro.estimators._sample import Sample
from repro.estimators._scaling import _Scaling, mean_and_std

NormalizeX: TypeAlias = bool | Literal["auto"]


class Estimator(BaseEstimator):
    """It sees (X − x_mean_)/x_std_, but for wild cells.

    The values here serve models that were stored without them.
    """

    normalize_x: NormalizeX = False
    x_mean_: Floats | float = 0.0
    x_std_: Floats | float = 1.0
    _fences: tuple[Floats | float, Floats | float] = -np.inf, np.inf
    __metadata_request__fit = {"groups": True}  # noqa: RUF012, scikit-learn's way to ask for them

    def _has_own_units(self, X: Floats) -> bool:
        """Whether the user's settings are tied to X as it is given."""
        raise NotImplementedError

    def _examples(self, rows: Floats) -> Floats:
        """What the fit sees of the checked X."""
        return rows

    def _with_standard_x(self, sample: Sample) -> Sample:
        wanted = self.normalize_x
        if isinstance(wanted, str) and wanted == "auto":
            wanted = sample.X.ndim == 2 and not self._has_own_units(sample.X)
        elif not isinstance(wanted, bool | np.bool_):
            raise InputError(f'normalize_x must be "auto", True or False; got {wanted!r}.')
        scaling = _Scaling.of(sample.X, sample.weights) if wanted else _Scaling()
        self.x_mean_, self.x_std_, self._fences = scaling.centre, scaling.unit, scaling[2:]
        return sample._replace(X=self._standard_x(sample.X))

    def _standard_x(self, X: Floats) -> Floats:
        return _Scaling(self.x_mean_, self.x_std_, *self._fences)(X)


class Regressor(MultiOutputMixin, RegressorMixin, Estimator):
    """It fits (y − y_mean_)/y_std_."""

    normalize_y: bool = False
    y_mean_: Floats | float = 0.0
    y_std_: Floats | float = 1.0

    def _with_standard_y(self, sample: Sample) -> Sample:
        if not isinstance(self.normalize_y, bool | np.bool_):
            raise InputError(f"normalize_y must be True or False; got {self.normalize_y!r}.")
        if not self.normalize_y:
            self.y_mean_, self.y_std_ = 0.0, 1.0
            return sample
        self.y_mean_, self.y_std_, varies = mean_and_std(sample.y, sample.weights)
        return sample._replace(y=varies * (sample.y - self.y_mean_) / self.y_std_)

    def _in_units_of_y(self, values: Floats) -> Floats:
        return self.y_mean_ + self.y_std_ * values
