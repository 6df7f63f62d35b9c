"""How much the other rows speak against a row's label."""

import numpy as np

from repro import regression
from repro._core.rows import labelled
from repro._core.types import Floats
from repro.errors import InputError
from repro.estimators._copies import units
from repro.estimators._sample import Sample
from repro.kernels import Kernel


def _margins(outputs: Floats, one_hot: Floats) -> Floats:
    """The best other class's output, less the label's."""
    return np.where(one_hot > 0, -np.inf, outputs).max(1) - (one_hot * outputs).sum(1)


def _keys(rows: Sample, has_groups: bool) -> Floats:
    groups = rows.groups if has_groups else np.zeros(len(rows.y))
    return np.c_[rows.X.reshape(len(rows.y), -1), rows.y.argmax(1), groups]


def left_out_outputs(kernel: Kernel, given: Sample, seed: int) -> Floats:
    """Kernel ridge's one-hot outputs at each row, without that row's group or its copies."""
    merged, prior = given.merged(), np.average(given.y, axis=0, weights=given.weights)
    rows = units(merged)
    if len(rows.X) < 3 or not np.any(rows.groups):  # type: ignore[arg-type]
        raise InputError("Labels are judged by other rows, so give three rows and two groups.")
    x, y, weights, groups = rows
    assert groups is not None
    found, fit = regression._without_each(kernel, x, y - prior, weights, groups, seed)
    has_groups, is_fitted = given.groups is not None, given.weights > 0
    keys = _keys(merged if has_groups else rows, has_groups), _keys(given, has_groups)
    fitted, wanted = np.split(labelled(np.vstack(keys))[1], [len(x)])
    outputs = np.zeros((len(fitted) + len(wanted), len(prior)))
    outputs[fitted] = found
    outputs = outputs[wanted]
    if not is_fitted.all():
        outputs[~is_fitted] = fit(given.X[~is_fitted].reshape(-1, fit.points.shape[1]))
    return outputs + prior
