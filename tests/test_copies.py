"""Which rows are held out together."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

from repro.estimators import KernelClassifier, KernelRidgeRegressor
from repro.estimators._copies import spikes, units
from repro.estimators._sample import Sample


def sample(x, y, groups=None):
    return Sample(x + 0.0, y + 0.0, np.ones(len(y)), groups).merged()


def measurements(x, y):
    return units(sample(x, y)).groups.max() + 1


@given(st.integers(0, 2**16), st.sampled_from([2, 7, 30, 300]), st.sampled_from([0, 1e-9, 3e-5]))
def test_copies_are_found_however_many_they_are(seed, d, jitter):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(30, d)), rng.integers(3, size=30)
    rows = np.arange(30).repeat(rng.choice([1, 2, 4, 5, 16, 17, 65, 300], 30))
    copies = x[rows] + jitter * rng.normal(size=(len(rows), d))
    assert measurements(copies, y[rows]) == 30


def test_replicates_count_and_rounded_copies_do_not(rng):
    x, y = np.tile(rng.normal(size=(50, 10)), (3, 1)), np.tile(rng.normal(size=50), 3)
    assert measurements(x, y + 0.3 * rng.normal(size=150)) == 150
    assert measurements(x, y + 1e-6 * rng.normal(size=150)) == 50
    assert measurements(x, y > 0.0) == 50


@pytest.mark.parametrize("is_noisy", [False, True])
def test_repeats_of_binary_features_are_chance(is_noisy, rng):
    x = rng.integers(2, size=(200, 3))
    y = rng.integers(2, size=200) if is_noisy else x.sum(1) % 2
    assert measurements(x, y) == 200
    assert is_noisy or KernelClassifier().fit(x, y).score(x, y) == 1


def test_copies_do_not_chain_along_a_dense_line(rng):
    grid = np.linspace(0, 1, 20_000)[:, None]
    assert measurements(grid, grid[:, 0] > 0.5) == 20_000
    x = rng.uniform(size=(20_000, 1))
    rows = units(sample(x, x[:, 0] > 0.5))
    assert np.bincount(rows.groups).max() < 10
    assert rows.groups.max() > 10_000


def test_tight_classes_are_no_copies(rng):
    y, centres = np.repeat(np.arange(4), [16, 14, 12, 10]), rng.normal(size=(4, 10))
    x, new = (centres[y] + 0.05 * rng.normal(size=(52, 10)) for _ in "ab")
    assert pdist(x).min() < 0.03 * np.median(pdist(x))
    assert (measurements(x, y), KernelClassifier().fit(x, y).score(new, y)) == (52, 1)


def test_the_ridge_for_each_copy_is_the_same_for_any_number_of_them(rng):
    x = rng.normal(size=(60, 3))
    y, found = np.sin(x[:, 0]) + 0.5 * rng.normal(size=60), []
    for count in 1, 16, 17:
        rows = x.repeat(count, 0) + 1e-4 * rng.normal(size=(60 * count, 3))
        model = KernelRidgeRegressor().fit(rows, y.repeat(count))
        found.append([model.alpha_ / count, model.noise_variance_])
    assert np.allclose(found, found[0], rtol=0.01)


def test_rows_of_a_group_share_a_spike_only_where_their_y_agrees():
    rows = sample(np.arange(5)[:, None], np.array([1, 1, 2, 2, 2]), np.array([0, 0, 0, 0, 1]))
    assert spikes(rows).tolist() == [0, 0, 1, 1, 2]
