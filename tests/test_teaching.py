"""Results in other styles, in the user's axes, as tables and films; the installed package."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_array_equal
from PIL import Image

import repro as package
from repro import runs
from repro.errors import InputError

ROOT = Path(__file__).parents[1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", runs.names())
@pytest.mark.slow
def test_every_result_gives_a_table_and_a_panel_for_the_users_axes(name):
    result, figure = runs.load(name, ROOT / "figures"), Figure()
    table = result.to_frame()
    assert len(table) == sum(array.size for array in result.values())
    row = table.dropna(subset="value").iloc[-1]
    array = result.dataset[row["array"]]
    assert array.sel({dim: row[dim] for dim in array.dims}) == row["value"]
    assert result.plot(ax=figure.subplots()) is figure
    assert figure.axes[0].has_data()


def test_a_panel_is_the_one_of_the_whole_picture():
    result, axis = runs.load("haas.fig1", ROOT / "figures"), Figure().subplots()
    result.plot(ax=axis, panel=2)
    assert_array_equal(axis.lines[0].get_xydata(), result.plot().axes[2].lines[0].get_xydata())
    with pytest.raises(InputError, match="below 4"):  # they count on through the further picture
        result.plot(ax=axis, panel=4)


def test_slides_show_one_panel_each():
    slides = runs.load("lai.fig1", ROOT / "figures").pictures("slides")
    assert [len(slide.axes) for slide in slides.values()] == [1] * 6
    assert slides["3"].axes[0].get_title("left") == "gap to linear interpolation"


def test_slides_have_large_letters_and_no_style_keeps_the_users_settings():
    result = runs.load("haas.fig2", ROOT / "figures")
    assert min(text.get_fontsize() for text in result.plot("slides").findobj(Text)) >= 12
    with matplotlib.rc_context({"axes.labelsize": 31}):
        sizes = [result.plot(style).axes[0].xaxis.label.get_fontsize() for style in (None, "paper")]
    assert sizes == [31, 8.5]


@pytest.mark.parametrize("name", ["lai.fig1", "haas.fig1"])
@pytest.mark.slow
def test_training_is_filmed(name, tmp_path):
    film = runs.animate(name, "smoke")
    film._frames = 4
    film.save(tmp_path / "film.gif")
    with Image.open(tmp_path / "film.gif") as gif:
        first = np.array(gif.convert("L"))
        gif.seek(3)
        assert (np.array(gif.convert("L")) != first).any()
    assert "image/gif" in film._repr_html_()


def test_a_film_replaces_only_a_film_of_its_own_settings(repro, monkeypatch, tmp_path):
    figure, _ = runs.panels(1, 1, (1, 1))
    monkeypatch.setattr("repro.haas.fig1.film", lambda _: runs.Film(figure, lambda _: None, 2))
    for preset in "laptop", "smoke", "laptop", "smoke":
        assert repro("animate", "haas.fig1", "--preset", preset)[0] == 0
    assert sorted(f.parent.parent.name for f in tmp_path.rglob("*.gif")) == ["figures", "smoke"]


def test_the_wheel_shows_stored_results_and_knows_its_version_and_commit(python, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    (wheel,), site = tmp_path.glob("repro_overfitting-*.whl"), tmp_path / "site"
    shutil.unpack_archive(wheel, site, "zip")
    assert sum(name.endswith(".npz") for name in zipfile.ZipFile(wheel).namelist()) == len(
        runs.names()
    )
    (info,) = site.glob("*.dist-info")
    assert "repro = repro.runs:_commands" in (info / "entry_points.txt").read_text()
    (info / "direct_url.json").write_text(json.dumps({"vcs_info": {"commit_id": "ab" * 20}}))

    def said(*arguments):
        return python(*arguments, env={"PYTHONPATH": str(site)}).stdout

    assert said("-m", "repro", "--version") == f"repro {package.__version__}\n"
    assert "| holds |" in said("-m", "repro", "show", "haas.fig2")
    assert (tmp_path / "pictures/haas.fig2.png").exists()
    script = "from repro import runs; from repro.runs import _origins as e;"
    assert (
        said("-c", f"{script} print(runs.load('lai.fig1').name, e.commit())")
        == f"lai.fig1 {'ab' * 6}\n"
    )
