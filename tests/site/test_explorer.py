"""The explorer in a browser. Each lesson is checked on what the page shows at every position."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from repro import explore, kernels, regression
from tests.site.conftest import NARROW, SITE, fits_a_phone

pytestmark = pytest.mark.site
MODEL = "name => Bokeh.documents.map(d => d.get_model_by_name(name)).find(Boolean)"
# For each position of a view's sliders: its printed numbers, its rings, and the points off a plot.
VISIT = """async ([title, axes]) => {
    const model = name => Bokeh.documents[0].get_model_by_name(name), found = [];
    const sliders = axes.map(axis => model(`${title}: ${axis}`));
    const plots = Bokeh.documents[0].roots().filter(root => root.renderers?.some(
        each => each.data_source.name?.startsWith(title)));
    const positions = sliders.reduce(
        (all, slider) => all.flatMap(own => slider.categories.map(c => [...own, c])), [[]]);
    for (const position of positions) {
        position.forEach((value, i) => sliders[i].value = value);
        for (const _ of [0, 1, 2]) await new Promise(requestAnimationFrame);
        const printed = [...model(title).text.matchAll(/<b>(.*?)<.b>/g)].map(each => each[1]);
        const marks = plots.flatMap(plot => plot.renderers.map(each => [plot, each]));
        const off = marks.flatMap(([plot, {data_source: {data}}]) => ["x", "y"].flatMap(axis =>
            [...data[axis]].filter(v =>
                v < plot[`${axis}_range`].start || v > plot[`${axis}_range`].end)));
        const rings = marks.filter(([_, each]) => each.glyph.size?.value == 14);
        found.push({printed, off, rings: rings.map(([_, each]) => each.data_source.data.y[0])});
    }
    return [sliders.map(slider => slider.categories.length), found];
}"""


def opened(page, address):
    page.goto(f"{address}explorer.html")
    page.locator(".noUi-handle").nth(7).wait_for()


def visited(page, title, axes):
    """The caption, and the printed numbers and the rings with the sliders' axes last."""
    section = page.locator("section", has=page.get_by_role("heading", name=title))
    section.locator(".noUi-handle").first.scroll_into_view_if_needed()
    shape, found = page.evaluate(VISIT, [title, axes])
    assert not any(each["off"] for each in found)
    numbers = [
        [text.replace(",", "").removeprefix("below ") for text in f["printed"]] for f in found
    ]
    printed = np.array(numbers, float).T.reshape(-1, *shape)
    rings = np.array([each["rings"] for each in found]).T
    rings = rings.reshape(len(rings), *shape)
    assert_allclose(printed[len(printed) - len(rings) :].clip(1e-4), rings, rtol=0.051)
    return section.inner_text(), printed, rings


def test_the_lessons_of_early_stopping(page, address):
    opened(page, address)
    said, (training, _), (test,) = visited(page, "Early stopping", ["t", "n", "noise"])
    noisy, least = test[..., 1:], test.min(0)
    assert "the training error never rises" in said
    assert (np.diff(training.clip(1e-4), axis=0) <= 0).all()
    assert "least before the end" in said
    assert (noisy.min(0) < noisy[-1]).all()
    assert "More points lower the least test error" in said
    assert ((np.diff(least, axis=0) < 0) | (least[1:] < 1.01e-4)).all()
    assert "stays above σ²/2" in said
    assert (noisy[-1] > np.array([0.25, 0.5, 1]) ** 2 / 2).all()
    assert "nearly straight lines" in said
    fit, data = (
        page.evaluate(f"['x', 'y'].map(a => [...({MODEL})('Early stopping: {name}').data[a]])")
        for name in ("fit", "y")
    )
    assert_allclose(fit[1], np.interp(fit[0], *data), atol=0.02)


def test_the_lessons_of_the_width(page, address):
    opened(page, address)
    said, _, (distance,) = visited(page, "Width", ["m", "t"])
    assert "at every time they close in" in said
    assert (np.diff(distance, axis=0) < 0).all()
    assert "at every width they move away" in said
    assert (np.diff(distance, axis=1) > 0).all()


def test_the_lessons_of_the_spikes(page, address):
    opened(page, address)
    said, (training, test), _ = visited(page, "Spikes", ["rho", "gamma"])
    assert "always meets every point" in said
    assert (training <= 1e-4).all()
    assert "below that without it" in said
    assert (test[1:, 0] < test[0, 0]).all()
    assert "the best height is not the largest" in said
    assert test[-1, 0] > test[:, 0].min()
    assert "The widest spike always does worse" in said
    assert (test[1:, -1] > test[1:, 0]).all()


def test_the_lessons_of_the_three_kinds(page, address):
    opened(page, address)
    said, (training, *_), (benign, tempered, catastrophic) = visited(
        page, "Benign, tempered, catastrophic", ["n"]
    )
    for words in "meet every point", "called benign", "called tempered", "called catastrophic":
        assert words in said
    assert (training <= 1e-4).all()
    assert (np.diff(benign) < 0).all()
    assert tempered.max() < 1.5 * tempered.min()
    assert (np.diff(catastrophic) > 0).all()
    assert 10 * benign[-1] < tempered[-1] < catastrophic[-1] / 10


@pytest.mark.filterwarnings("ignore::repro.errors.AccuracyWarning")
def test_a_lecturers_wild_fit_stays_in_its_plot_and_the_caption_stays_text(page, tmp_path):
    view = explore.kinds(kernels.Matern(nu=1.5, bandwidth=0.01), caption="<b>x</b> & y")
    page.goto(explore.write(tmp_path / "own.html", [view]).as_uri())
    page.locator(".noUi-handle").wait_for()
    said = visited(page, "Benign, tempered, catastrophic", ["n"])[0]
    assert "<b>x</b> & y" in said
    assert "Tempered:" not in said


@pytest.mark.parametrize("screen", [NARROW, {"width": 1024, "height": 768}])
def test_each_picture_is_on_the_screen_with_its_sliders(page, address, screen):
    page.set_viewport_size(screen)
    opened(page, address)
    for section in page.locator("section").all():
        for figure in section.locator("figure").all():
            figure.evaluate("figure => figure.scrollIntoView({block: 'end'})")
            controls, picture = section.locator(".controls").bounding_box(), figure.bounding_box()
            assert -1 <= controls["y"] <= picture["y"] - controls["height"] + 1
    for handle in page.locator(".noUi-handle").all():
        assert handle.locator(".noUi-touch-area").bounding_box()["width"] >= 44
        assert handle.evaluate("h => getComputedStyle(h).backgroundColor") == "rgb(0, 114, 178)"


def test_a_slider_moved_by_the_keyboard_shows_the_packages_value(page, address):
    assert (SITE / "explorer.html").stat().st_size < 5e6
    opened(page, address)
    for key in "Tab", "ArrowRight", "ArrowRight", "Tab", "ArrowLeft":  # t = 500, n = 17
        page.keyboard.press(key)
    page.wait_for_function(f"({MODEL})('Early stopping: n').value == '17'")
    x, noise = np.linspace(0, 1, 17), np.random.default_rng(0).standard_normal(513)[::32]
    fit = regression.gradient_flow(kernels.ReluNTK(), x, np.sin(2 * np.pi * x) + noise / 2, 500.0)
    shown = page.evaluate(f"[...({MODEL})('Early stopping: fit').data.y]")
    assert_allclose(shown, fit(np.linspace(0, 1, 257)), atol=1e-6)
    assert fits_a_phone(page)


def test_a_view_is_live_in_a_notebooks_frame(page, tmp_path):
    view = explore.early_stopping(kernels.Laplace(0.3), lambda x: x**2)
    (file := tmp_path / "cell.html").write_text(f'<meta charset="utf-8">{view._repr_html_()}')
    page.goto(file.as_uri())
    page.frame_locator("iframe").locator(".noUi-handle").first.press("End")
    error = float(view.dataset.test_error.isel(t=-1).sel(n=33, noise=0.5))
    page.frame_locator("iframe").get_by_text(f"test error {error:.2g}").wait_for()
