"""The explorer's numbers are the package's, and its views take the user's own parts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from repro import explore, kernels, regression
from repro.errors import InputError


def test_early_stopping_ends_at_the_interpolant_of_the_users_kernel():
    kernel, found = kernels.Laplace(0.3), explore.early_stopping(kernels.Laplace(0.3), np.exp)
    own = found.dataset.sel(n=9, noise=0).isel(t=-1).dropna("point")
    x, grid = own.x.values[:, None], own.grid.values[:, None]
    assert_allclose(own.fit, kernel(grid, x) @ np.linalg.solve(kernel(x), np.exp(x[:, 0])))
    fine = np.linspace(0, 1, 513)  # the picture has every second of these points
    fit = kernel(fine[:, None], x) @ np.linalg.solve(kernel(x), np.exp(x[:, 0]))
    assert_allclose(own.test_error, np.mean((fit - np.exp(fine)) ** 2))
    with pytest.raises(InputError, match="one value for each"):
        explore.early_stopping(target=lambda x: 1.0)


def test_the_errors_are_means_over_the_noise_and_larger_samples_contain_the_smaller(rng):
    found, grid = explore.early_stopping().dataset.sel(noise=0.5, t=100), np.linspace(0, 1, 513)
    x = grid[::32]
    y = np.sin(2 * np.pi * x)[:, None] + 0.5 * rng.normal(size=(17, 4_000))
    fits = regression.gradient_flow(kernels.ReluNTK(), x, y, 100.0, solver="dense")(grid)
    errors = np.mean((fits[::32] - y) ** 2), np.mean((fits.T - np.sin(2 * np.pi * grid)) ** 2)
    assert_allclose([found.training_error.sel(n=17), found.test_error.sel(n=17)], errors, 0.03)
    assert_allclose(found.y.sel(n=17)[:17], found.y.sel(n=33)[:33:2])


def test_a_caption_names_the_users_kernel_and_drops_what_is_false_of_it():
    said = explore.early_stopping(kernels.Gaussian(0.1)).caption
    assert str(kernels.Gaussian(0.1)) in said
    assert ("never rises" in said, "straight lines" in said) == (True, False)
    assert explore.early_stopping(caption="Look.").caption == "Look."


def test_the_spikes_kernel_is_nearly_that_of_its_activation():
    own = explore.spikes().dataset.sel(rho=1, gamma=0.001)
    circle = np.c_[np.cos(own.offset), np.sin(own.offset)]
    exact = kernels.SpikyReluNTK(0.001, 1.0, "plain")(circle, [[1.0, 0.0]])[:, 0]
    assert_allclose(own.kernel, exact, atol=0.06)
    assert own.training_error < 1e-20


@pytest.mark.slow
def test_the_command_writes_one_file_opens_it_and_spares_others(repro, monkeypatch, tmp_path):
    opened, view = [], explore.spikes()
    monkeypatch.setattr("webbrowser.open", opened.append)
    for name in "early_stopping", "width", "spikes", "kinds":
        monkeypatch.setattr(f"repro.explore._page.{name}", lambda: view)
    assert repro("explore")[0] == repro("explore", "--no-open")[0] == 0
    assert opened == [(tmp_path / "explorer.html").as_uri()]
    (tmp_path / "explorer.html").write_text("mine")
    assert "left alone" in repro("explore")[1]
