import json
import logging
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from repro import runs
from repro.errors import DataError, InputError
from repro.runs import expect
from repro.runs._storage import store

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
    result["spiky"][:] *= 2
    store.save_arrays(result, stored / "fig2.npz")
    status, said = repro("verify")
    assert (status, "| fails |" in said) == (1, True)

    (stored / "fig2.npz").write_bytes((stored / "fig2.npz").read_bytes()[:-50])
    status, said = repro("verify")
    assert (status, "is damaged" in said) == (1, True)


def test_a_small_run_goes_beside_a_paper_result(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("repro"), "propagate", True)
    paper = runs.run("haas.fig3_nngp", "paper", tmp_path).config
    small = runs.run("haas.fig3_nngp", "smoke", tmp_path).config
    assert "--force" in caplog.text
    assert runs.load("haas.fig3_nngp", tmp_path).config == paper
    assert runs.load("haas.fig3_nngp", tmp_path / "smoke").config == small
    picture = runs.run("haas.fig3_nngp", "smoke", tmp_path, force=True).plot()
    assert runs.load("haas.fig3_nngp", tmp_path).config == small
    assert "Reduced" in picture.get_supxlabel()


def test_a_failed_write_leaves_the_old_file(tmp_path):
    target = tmp_path / "result"
    target.write_text("old")
    with pytest.raises(OSError, match="full"), store.replacing(target) as file:
        file.write(b"half")
        raise OSError("full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_figures_that_share_a_run_reuse_it(tmp_path):
    owner = runs.load("haas.fig1", COMMITTED)
    owner["neurons"][0, 0] = 7  # a mark that a new run would not have
    store.save_arrays(owner, store.path(tmp_path, "haas.fig1", ".npz"))
    assert runs.run("haas.neurons", "paper", tmp_path)["neurons"][0, 0] == 7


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


def test_a_claim_differs_only_if_it_is_unmet_and_states_its_cause(repro, monkeypatch):
    def claims(_, cause="The width is too small."):
        said = "name", "source", "quantity"
        return [runs.claim(*said, v, expect.below(1), differs=cause) for v in (2, 0)]

    assert [(c.status, bool(c.cause)) for c in claims(None)] == [
        ("differs", True),
        ("holds", False),
    ]
    assert runs.claim("n", "s", "q", np.nan, expect.below(1), differs="Why.").status == "fails"
    with pytest.raises(InputError, match="cause"):
        claims(None, " ")
    monkeypatch.setattr("repro.haas.fig2.claims", claims)
    store.save_arrays(runs.load("haas.fig2", COMMITTED), Path("figures/haas/fig2.npz"))
    status, said = repro("verify")
    assert (status, "differs: 1" in said) == (0, True)
    assert repro("gallery")[0] == 0
    assert "**differs**: The width is too small." in Path("figures/README.md").read_text("utf-8")


def test_the_slopes_interval_covers_the_truth_95_times_in_100(rng):
    x = np.geomspace(1, 100, 5)
    fits = np.array([runs.slope(x, x**-0.5 * rng.lognormal(0, 0.2, (8, 5))) for _ in range(400)])
    assert 0.92 < np.mean(np.abs(fits[:, 0] + 0.5) <= fits[:, 1]) < 0.98


def test_figure_4_joins_parts_that_were_trained_elsewhere(write_cifar, tmp_path, monkeypatch):
    trained = []

    def train(config, cifar, p, folder):
        trained.append(p)
        return dict.fromkeys(["loss", "label_error", "test_error"], np.array([0.9, p, 0.0]))

    monkeypatch.setattr("repro.data._cifar._RECORDS_PER_FILE", 20)
    monkeypatch.setattr("repro.lai.fig4._train", train)
    monkeypatch.setattr(store, "save_views", lambda *_: None)
    settings = {"data": write_cifar(20)[0], "train_size": 40, "test_size": 20}
    for machine, p in ("first", 0.6), ("second", 0):
        runs.run("lai.fig4", "paper", tmp_path / machine, corruptions=(p,), **settings)
        parts = tmp_path / machine / "lai/fig4.parts"
        shutil.copytree(parts, tmp_path / "all/lai/fig4.parts", dirs_exist_ok=True)
    whole = runs.run("lai.fig4", "paper", tmp_path / "all", data_note="a copy", **settings)
    assert trained == [0.6, 0, 0.3]
    assert [whole[f"test_error_{index}"][1] for index in range(3)] == [0, 0.3, 0.6]
    runs.run("lai.fig4", "paper", tmp_path / "all", corruptions=(0.6,), seed=1, **settings)
    assert trained[3:] == [0.6]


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
        f"runs.run('lai.fig4', 'smoke', 'out', **{settings})"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) as process:
        while not list(tmp_path.glob("out/.work/*/*/[2-9]")):
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal.SIGKILL)
    with pytest.raises(DataError):
        runs.load("lai.fig4", tmp_path / "out")

    jax.clear_caches()  # another test may have left code compiled without optimisations
    saved, save = [], runs.Checkpoints.save
    monkeypatch.setattr(
        runs.Checkpoints, "save", lambda s, step, state: (saved.append(step), save(s, step, state))
    )
    resumed = runs.run("lai.fig4", "smoke", tmp_path / "out", **settings)
    assert saved[0] > 2
    for name, array in runs.run("lai.fig4", "smoke", **settings).items():
        assert_array_equal(resumed[name], array)
