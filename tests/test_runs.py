import json
import logging
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from unittest.mock import Mock

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from repro import runs
from repro._core import files, progress
from repro.errors import DataError, InputError, ReproError
from repro.networks._training.checkpoints import InFolder
from repro.runs import expect
from repro.runs._storage import store, views

COMMITTED = Path(__file__).parents[1] / "figures"


def test_help_and_list_load_no_heavy_library(python):
    for arguments, shown in (
        (["repro", "list"], "lai.fig1 "),
        (["repro.fig1", "--help"], "--widths"),
    ):
        done = python("-X", "importtime", "-m", *arguments)
        assert shown in done.stdout
        assert not {"jax", "matplotlib", "scipy"} & {
            line.split("|")[-1].strip() for line in done.stderr.splitlines()
        }


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["repro", "run", "lai.fg1"], "Did you mean lai.fig1"),
        (["repro", "rnu"], "rnu"),
        (["repro.fig1", "--widhts", "3"], "--widths"),
        (["repro.fig1", "--preset", "huge"], "smoke"),
        (["repro.fig2", "--width", "-3"], "width must be positive"),
        (["repro", "verify"], "holds no results"),
        (["repro", "sweep", "haas.fig2", "--grid", "roh=1"], "rho"),
    ],
)
def test_mistakes_get_a_short_message(python, arguments, said):
    done = python("-m", *arguments)
    assert done.returncode != 0
    assert said in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.slow
def test_run_plot_verify_and_gallery(python, repro, tmp_path):
    assert (
        python(
            "-m", "repro.haas.fig2", "--rho", "0.2", "--seed", "3", "--out", "figures"
        ).returncode
        == 0
    )
    stored = tmp_path / "figures/haas"
    assert json.loads((stored / "fig2.json").read_bytes())["config"]["rho"] == 0.2
    (stored / "fig2.png").unlink()
    assert repro("plot", "all")[0] == repro("gallery")[0] == repro("verify")[0] == 0
    assert (stored / "fig2.png").exists()
    assert "--rho 0.2 --seed 3" in (tmp_path / "figures/README.md").read_text(encoding="utf-8")

    result = runs.load("haas.fig2")
    result["distance_to_ridge"][-1] = 1
    result.save(stored / "fig2.npz")
    status, said = repro("verify")
    assert (status, "| fails |" in said) == (1, True)

    (stored / "fig2.npz").write_bytes((stored / "fig2.npz").read_bytes()[:-50])
    status, said = repro("verify")
    assert (status, "is damaged" in said) == (1, True)


def test_what_is_absent_is_refused_with_its_remedy(tmp_path):
    with pytest.raises(
        ReproError, match=r"does not exist. Make it with `python -m repro run lai.fig1`"
    ):
        runs.load("lai.fig1", tmp_path / "absent")
    with pytest.raises(DataError, match=r"absent holds no finished run of haas.fig2"):
        runs.load_sweep("haas.fig2", tmp_path / "absent")
    with pytest.raises(InputError, match=r"no animation. These have one: lai.fig1, haas.fig1"):
        runs.animate("lai.fig2")


def test_a_small_run_goes_beside_a_paper_result(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("repro"), "propagate", True)
    paper = runs.run("haas.fig3_nngp", "paper", tmp_path).config
    small = runs.run("haas.fig3_nngp", "smoke", tmp_path).config
    assert "--force" in caplog.text
    assert runs.load(tmp_path / "haas/fig3_nngp.npz").config == paper
    assert runs.load("haas.fig3_nngp", tmp_path).config == small
    assert runs.load("haas.fig3_nngp", tmp_path / "smoke").config == small
    picture = runs.run("haas.fig3_nngp", "smoke", tmp_path, force=True).plot()
    assert runs.load("haas.fig3_nngp", tmp_path).config == small
    assert "Reduced" in picture.get_supxlabel()


def test_no_run_replaces_another_and_load_finds_the_last(tmp_path, monkeypatch):
    monkeypatch.setattr(views, "save", lambda *_: None)
    (tmp_path / "haas").mkdir()
    (tmp_path / "haas/double_descent.png").write_text("mine")
    settings = [{}, {"seed": 1}, {"noise": 0.1}, {"seed": 1}]
    for changes in settings:
        result = runs.run("haas.double_descent", "smoke", tmp_path, **changes)
        assert runs.load("haas.double_descent", tmp_path) == result
    configs = [runs.load(file).config for file in tmp_path.rglob("*.npz")]
    assert len(configs) == len(set(configs)) == 3
    assert (tmp_path / "haas/double_descent.png").read_text() == "mine"


@pytest.mark.slow
def test_a_run_prints_only_the_claims_that_it_decides(repro):
    status, said = repro("run", "haas.heatmaps", "--preset", "smoke")
    assert (status, "undecided" in said, "| holds |" in said) == (0, False, True)
    assert "too small to judge 2 of the 3" in said


def test_a_failed_write_leaves_the_old_file(tmp_path):
    target = tmp_path / "result"
    target.write_text("old")
    with pytest.raises(OSError, match="full"), files.replacing(target) as file:
        file.write(b"half")
        raise OSError("full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_figures_that_share_a_run_reuse_it(tmp_path):
    owner = runs.load("haas.fig1", COMMITTED)
    owner["y"][0] = 7  # a mark that a new run would not have
    owner.save(store.path(tmp_path, "haas.fig1", ".npz"))
    assert runs.run("haas.neurons", "paper", tmp_path)["y"][0] == 7


def test_run_all_goes_on_without_cifar(repro, monkeypatch, tmp_path):
    monkeypatch.setattr("repro.runs._registry.names", lambda: ["lai.fig4", "haas.fig2"])
    status, said = repro("run", "all", "--data", tmp_path / "nowhere")
    assert status == 0
    assert "lai.fig4 was not run" in said
    assert (tmp_path / "figures/haas/fig2.png").exists()
    assert not (tmp_path / "figures/lai").exists()
    assert repro("run", "lai.fig4", "--data", tmp_path / "nowhere")[0] == 1


def test_claims_hold_fail_or_stay_undecided():
    def status(measured, expectation, **options):
        return runs.claim("name", "source", "quantity", measured, expectation, **options).status

    assert status(-1.95, expect.near(-2, 0.1)) == status([3, 2], expect.falling()) == "holds"
    assert status([0, 2], expect.below(1)) == status(np.nan, expect.above(0)) == "fails"
    assert status(None, expect.below(1)) == status([1], expect.rising()) == "undecided"
    assert status(5, expect.below(1), enough=False) == "undecided"


def test_an_estimate_is_judged_by_its_whole_interval():
    def status(value, error, expectation):
        return runs.claim("n", "s", "q", runs.Estimate(value, error), expectation).status

    assert [status(v, 0.1, expect.above(0)) for v in (0.2, 0.05, -0.2)] == [
        "holds",
        "undecided",
        "fails",
    ]
    assert status(0.01, 0.02, expect.near(0, 0.1)) == "holds"
    assert status(0, 1, expect.near(0, 0.1)) == status(5, np.inf, expect.above(0)) == "undecided"
    with pytest.raises(InputError, match="differences or ratios"):
        status([1, 2], [0.1, 0.1], expect.rising())


def test_a_cause_excuses_only_what_it_predicts(repro, monkeypatch):
    words, cause = ("name", "source", "quantity"), "The width is too small."

    def claims(_, values=(2, 0), **options):
        options = {"differs": cause, "predicts": expect.between(1, 3)} | options
        return [runs.claim(*words, v, expect.below(1), **options) for v in values]

    statuses = [c.status for c in claims(None, (2, 0, 100, [0, 2], [2, 100], np.nan))]
    assert statuses == ["differs", "holds", "fails", "differs", "fails", "fails"]
    for value, status in (0, "differs"), (2, "fails"), (None, "undecided"):
        found = claims(None, control=runs.claim("Shown", "", "", value, expect.below(1)))[0]
        assert (found.status, "Conjecture" in found.cause) == (status, False)
    for options in {"differs": " "}, {"predicts": None}:
        with pytest.raises(InputError, match="cause"):
            claims(None, **options)
    monkeypatch.setattr("repro.haas.fig2.claims", claims)
    runs.load("haas.fig2", COMMITTED).save("figures/haas/fig2.npz")
    status, said = repro("verify")
    assert (status, "differs: 1" in said) == (0, True)
    assert repro("gallery")[0] == 0
    assert f"**differs**: Conjecture: {cause}" in Path("figures/README.md").read_text("utf-8")


@pytest.mark.parametrize("paired", [True, False])
def test_the_slopes_interval_covers_the_truth_95_times_in_100(rng, paired):
    x = np.geomspace(1, 100, 5)
    fits = np.array(
        [runs.slope(x, x**-0.5 * rng.lognormal(0, 0.2, (4, 5)), paired=paired) for _ in range(400)]
    )
    assert 0.92 < np.mean(np.abs(fits[:, 0] + 0.5) <= fits[:, 1]) < 0.985


def test_figure_4_joins_parts_that_were_trained_elsewhere(write_cifar, tmp_path, monkeypatch):
    trained, seeds = [], []

    def train(config, cifar, p, folder):
        trained.append(p)
        seeds.append(config.seed)
        return dict.fromkeys(["train_loss", "label_error", "test_error"], ("time", [0.9, p, 0.0]))

    monkeypatch.setattr("repro.data._cifar._RECORDS_PER_FILE", 20)
    monkeypatch.setattr("repro.lai.fig4._train", train)
    monkeypatch.setattr(views, "save", lambda *_: None)
    settings = {"data": write_cifar(20)[0], "train_size": 40, "test_size": 20, "draws": 1}
    for machine, p in ("first", 0.6), ("second", 0):
        runs.run("lai.fig4", "paper", tmp_path / machine, corruptions=(p,), **settings)
        parts = tmp_path / machine / "lai/fig4.parts"
        shutil.copytree(parts, tmp_path / "all/lai/fig4.parts", dirs_exist_ok=True)
    whole = runs.run("lai.fig4", "paper", tmp_path / "all", data_note="a copy", **settings)
    assert trained == [0.6, 0, 0.3]
    assert whole["test_error"][0, :, 1].tolist() == [0, 0.3, 0.6]
    runs.run("lai.fig4", "paper", tmp_path / "all", corruptions=(0.6,), seed=1, **settings)
    assert trained[3:] == [0.6]
    more = runs.run("lai.fig4", "paper", tmp_path / "all", **settings | {"draws": 2})
    assert trained[4:] == [0, 0.3, 0.6]
    assert len({origin["part"] for origin in more.origins}) == 6
    assert seeds[0] == 0 and len(set(seeds[4:])) == 1 and seeds[4] not in (0, 1)


@pytest.mark.slow
def test_figure_4_resumes_after_kill_and_ends_where_an_unbroken_run_does(
    write_cifar, tmp_path, monkeypatch
):
    monkeypatch.setattr("repro.data._cifar._RECORDS_PER_FILE", 20)
    settings = {
        "data": str(write_cifar(20)[0]),
        "corruptions": (0.6,),
        "max_epochs": 12,
        "label_tolerance": 0,
    }
    script = (
        "from repro import runs; from repro.data import _cifar; _cifar._RECORDS_PER_FILE = 20;"
        "from repro.networks._training import driver; driver._WORK_PER_SAVE = 0;"
        f"runs.run('lai.fig4', 'smoke', 'out', **{settings})"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) as process:
        while not any(len(np.load(f)["times"]) > 2 for f in tmp_path.glob("out/.work/*/*/*/seed*")):
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal.SIGKILL)
    with pytest.raises(DataError):
        runs.load("lai.fig4", tmp_path / "out")

    jax.clear_caches()  # another test may have left code compiled without optimisations
    saved, save = [], InFolder.save
    monkeypatch.setattr(InFolder, "save", lambda *a: (saved.append(int(a[1].slot)), save(*a)))
    resumed = runs.run("lai.fig4", "smoke", tmp_path / "out", **settings)
    assert saved[0] > 3
    for name, array in runs.run("lai.fig4", "smoke", **settings).items():
        assert_array_equal(resumed[name], array)


def test_a_bar_on_a_closed_pipe_does_not_hang_other_threads():
    def open_a_bar(**options):
        with progress.bar("work", 1, **options) as bar:
            bar.refresh()

    with pytest.raises(BrokenPipeError):
        open_a_bar(file=Mock(write=Mock(side_effect=BrokenPipeError)))
    other = threading.Thread(target=open_a_bar, daemon=True)
    other.start()
    other.join(20)
    assert not other.is_alive()
