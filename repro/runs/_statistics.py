"""Statistics over independent draws, with 95% confidence intervals.

The draws are the first axis of a plain array, or the axis "draw" of xarray's.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from repro._core import checks, intervals
from repro._core.types import Floats

Draws: TypeAlias = Any  # a NumPy array, a DataArray or a Dataset


class Estimate(NamedTuple):
    """A value or an array of them, and the half-width of the 95% interval of each.

    `claim` judges an estimate by its whole interval.

    Example:
        >>> from repro.runs import mean
        >>> value, error = mean([1.0, 2.0, 3.0])
        >>> value, round(error, 2)
        (2.0, 2.48)
    """

    value: Any
    error: Any


def jackknife(statistic: Callable[[Draws], ArrayLike], draws: Draws) -> Estimate:
    """Give a smooth statistic its interval, by leaving out one draw at a time.

    Args:
        statistic: A function of the draws, which gives a number or an array. A median is not
            smooth, and gets too erratic an interval.
        draws: An array with the draws on its first axis, or xarray's with an axis "draw".

    Returns:
        The statistic, with an error that is infinite for one draw.

    Example:
        >>> import numpy as np
        >>> from repro.runs import jackknife
        >>> jackknife(np.mean, [1.0])
        Estimate(value=1.0, error=inf)
    """
    is_named = hasattr(draws, "dims")
    draws = draws if is_named else np.asarray(draws)
    value = np.asarray(statistic(draws), float)
    count = draws.sizes.get("draw", 1) if is_named else len(draws)
    error = np.full_like(value, np.inf)
    if count > 1:
        rests = (np.delete(np.arange(count), left_out) for left_out in range(count))
        others = [statistic(draws.isel(draw=rest) if is_named else draws[rest]) for rest in rests]
        error = intervals.jackknife_error(np.array(others, float))
    return Estimate(*(each if value.ndim else float(each) for each in (value, error)))


def _mean(draws: Draws) -> Floats:
    return draws.mean("draw", skipna=False) if hasattr(draws, "dims") else draws.mean(0)


def mean(draws: Draws) -> Estimate:
    """Average over the draws.

    Args:
        draws: As in `jackknife`.

    Returns:
        The mean, with Student's interval.

    Example:
        >>> from repro.runs import mean
        >>> mean([[1.0, 5.0], [1.0, 5.0]])
        Estimate(value=array([1., 5.]), error=array([0., 0.]))
    """
    return jackknife(_mean, draws)


def ratio(above: Draws, below: Draws) -> Estimate:
    """Divide two means, whose draws belong together in pairs.

    Args:
        above: The draws of the numerator, as in `jackknife`.
        below: Those of the denominator.

    Returns:
        The ratio of the means, with its interval.

    Example:
        >>> from repro.runs import ratio
        >>> ratio([1.0, 4.0], [2.0, 8.0])
        Estimate(value=0.5, error=0.0)
    """
    if not hasattr(above, "dims"):
        pairs = np.stack([above, below], 1)
        return jackknife(lambda rows: _mean(rows[:, 0]) / _mean(rows[:, 1]), pairs)
    both = above.reset_coords(drop=True).to_dataset(name="above")
    both["below"] = below.reset_coords(drop=True)
    return jackknife(lambda rows: _mean(rows["above"]) / _mean(rows["below"]), both)


def _fitted_slope(logs: Floats, means: Floats) -> float:
    known = ~np.isnan(means)
    return np.polyfit(logs[known], np.log(means[known]), 1)[0] if known.sum() > 1 else np.nan


def _unpaired_error(logs: Floats, draws: Floats) -> float:
    """Each x has draws of its own, whose variances add up (Welch and Satterthwaite)."""
    known = ~np.isnan(draws.mean(0))
    centred = logs[known] - logs[known].mean() if known.any() else logs[known]
    draws = draws[:, known]
    if len(centred) < 2:
        return np.nan
    shares = (
        (centred / (centred @ centred) / draws.mean(0)) ** 2 * draws.var(0, ddof=1) / len(draws)
    )
    if not shares.any():
        return 0.0
    return (
        intervals.student(1 + (len(draws) - 1) * shares.sum() ** 2 / (shares @ shares))
        * shares.sum() ** 0.5
    )


def slope(x: ArrayLike | str, draws: Draws, *, paired: bool = True) -> Estimate:
    """Fit the power law mean(draws) ∝ xˢ by least squares on the logarithms.

    Args:
        x: Positive numbers, such as sample sizes; or the name of the axis that has them.
        draws: Positive measurements (draws, len(x)). With a name, they are a DataArray, each of
            whose other axes gets slopes of its own. Where their mean is NaN, it is left out.
        paired: Whether a draw's values at different x belong together. If each was drawn anew,
            False uses that, and few draws give a narrower interval.

    Returns:
        s and the half-width of its 95% jackknife interval, which is infinite for one draw. With
        fewer than two distinct x, both are None.

    Example:
        >>> from repro.runs import slope
        >>> round(slope([1, 10], [[1.0, 0.01]]).value, 6)
        -2.0
    """
    if isinstance(x, str):
        named = draws if "draw" in draws.dims else draws.expand_dims("draw")
        named = named.dropna(x, how="all")
        x, draws = named[x].values, named.transpose("draw", ..., x).values
    values, logs = np.atleast_2d(checks.numbers("draws", draws)), np.log(checks.numbers("x", x))
    if len(np.unique(logs)) < 2:
        return Estimate(None, None)
    found = jackknife(
        lambda rows: np.apply_along_axis(lambda m: _fitted_slope(logs, m), -1, rows.mean(0)), values
    )
    if paired or len(values) < 2:
        return found
    errors = np.vectorize(_unpaired_error, signature="(x),(d,x)->()")(
        logs, np.moveaxis(values, 0, -2)
    )
    return Estimate(found.value, errors[()])
