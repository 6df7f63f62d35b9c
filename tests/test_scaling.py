"""The scaling of columns does no harm."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import scale

from repro.estimators import KernelRidgeRegressor, _Scaling
from repro.kernels import Laplace


def scaling(x):
    return _Scaling.of(x, np.ones(len(x)))


def task(rng):
    x = rng.normal(size=(1_300, 4))
    return x, np.sin(x[:, 0]) + x[:, 1] + 0.5 * x[:, 2] * x[:, 3] + 0.4 * rng.normal(size=1_300)


def score(x, y, **options):
    return KernelRidgeRegressor(**options).fit(x[:300], y[:300]).score(x[300:], y[300:])


def test_ordinary_columns_are_standardised_and_those_of_two_values_are_0_and_1(rng):
    x, flags = rng.normal(5, 3, (200, 50)), rng.uniform(size=(200, 2)) < [0.02, 0.99]
    assert_allclose(scaling(x)(x), scale(x), atol=1e-12)
    for coded in flags + 0.0, 3.0 * flags - 7:
        assert_array_equal(scaling(coded)(coded), flags)


@given(st.integers(0, 2**16), st.integers(1, 8), st.floats(2, 200), st.sampled_from([-1, 1]))
def test_the_map_rises_strictly_and_wild_cells_leave_the_bulk_alone(seed, count, digits, sign):
    bulk = np.random.default_rng(seed).normal(size=(200, 1))
    wild = sign * 10**digits * np.linspace(1, 2, count)[:, None]
    mapped = scaling(np.r_[bulk, wild])
    assert_allclose(mapped(bulk), scale(bulk), atol=1e-9)
    assert abs(mapped(wild)).max() < 13
    assert (np.diff(mapped(np.sinh(np.linspace(-30, 30, 999))[:, None])[:, 0]) > 0).all()


@pytest.mark.parametrize("cells", [[9_999], [-999] * 5, [60, -1e9]])
@pytest.mark.parametrize("column", [0, 1])
def test_wild_cells_cost_little(cells, column, rng):
    x, y = task(rng)
    clean = score(x, y)
    x[: len(cells), column] = cells
    assert score(x, y) > clean - 0.03


def test_rare_flags_cost_no_more_than_unscaled(rng):
    x, y = task(rng)
    x = np.c_[x, rng.integers(40, size=(1_300, 1)) == np.arange(40)]
    assert score(x, y) > score(scale(x), y, normalize_x=False) + 0.05


@pytest.mark.parametrize("kind", ["trend", "lognormal", "pareto", "student"])
def test_trends_and_heavy_tails_lose_under_two_hundredths(kind):
    losses = []
    for rng in map(np.random.default_rng, range(8)):
        x, y = task(rng)
        x[:, 1] = column = {
            "trend": np.arange(1_300) / 300,
            "lognormal": rng.lognormal(0, 1.5, 1_300),
            "pareto": rng.pareto(1.5, 1_300),
            "student": rng.standard_t(2, 1_300),
        }[kind]
        y += 3 * column
        standard = (x - x[:300].mean(0)) / x[:300].std(0)
        losses.append(score(standard, y, normalize_x=False) - score(x, y))
    assert np.mean(losses) < 0.02


@pytest.mark.parametrize("options", [{"normalize_x": False}, {"kernel": Laplace(3.0)}])
def test_given_units_are_kept(options, rng):
    x, y = (each[:60] for each in task(rng))
    x[0, 0] = 9_999
    assert KernelRidgeRegressor(alpha=1.0, **options).fit(x, y).fit_.points.max() == 9_999
