"""What past releases stored still opens, resumes and repeats. Never write those files anew."""

import dataclasses
import json
import runpy
import shutil
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose

from repro import networks, runs
from repro.runs import _registry
from repro.runs._storage import keys

RELEASED = Path(__file__).parent / "released"
CASES = runpy.run_path(str(RELEASED / "cases.py"))


def test_results_and_estimators_of_format_1_open():
    result = runs.load("haas.fig2", RELEASED)
    assert result.config.rho == 0.1
    assert {claim.status for claim in result.claims()} == {"holds"}
    for model, x, predicted in joblib.load(RELEASED / "models.joblib"):
        assert_allclose(model.predict(x), predicted, rtol=1e-4, atol=1e-5)


def test_a_result_of_format_2_opens():
    assert runs.load("haas.double_descent", RELEASED).note == "long " * 20_000


def test_pickled_objects_of_format_1_open(quick_compilation):
    stored = joblib.load(RELEASED / "objects.joblib")
    for function, x, values in stored["functions"]:
        assert_allclose(function(x), values, rtol=1e-9, atol=1e-12)
    rkc, euler, alexnet = stored["settings"]
    assert (rkc, euler, alexnet.channels) == (networks.RKC(0.02), networks.Euler(0.5), 2)
    assert stored["result"].claims() == stored["claims"]
    assert (stored["sweep"].table.name, stored["job"].finished()) == ("t.csv", False)


@pytest.mark.parametrize("name", CASES["TRAININGS"])
def test_each_trainer_repeats_its_released_curves(name, quick_compilation):
    stored = np.load(RELEASED / "curves.npz")
    for index, history in enumerate(CASES["TRAININGS"][name]()):
        for curve in CASES["CURVES"]:
            expected = stored[f"{name}_{index}_{curve}"]
            assert_allclose(getattr(history, curve), expected, rtol=1e-4, atol=1e-5, err_msg=curve)


def test_a_released_checkpoint_of_figure_4_resumes(
    write_cifar, tmp_path, monkeypatch, quick_compilation
):
    monkeypatch.setattr("repro.data._cifar._RECORDS_PER_FILE", 20)
    shutil.unpack_archive(RELEASED / "fig4-checkpoint.zip", tmp_path / "out")
    saved, save = [], runs.Checkpoints.save
    monkeypatch.setattr(
        runs.Checkpoints, "save", lambda s, step, state: (saved.append(step), save(s, step, state))
    )
    data = write_cifar(20)[0]
    resumed = runs.run("lai.fig4", "smoke", tmp_path / "out", data=data, **CASES["FIGURE_4"])
    assert saved == [3, 4]
    for name, curve in np.load(RELEASED / "fig4-curves.npz").items():
        assert_allclose(resumed[name], curve, rtol=1e-5, err_msg=name)


def test_a_released_sweep_resumes(tmp_path):
    shutil.unpack_archive(RELEASED / "sweep.zip", tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.npz")}
    done = runs.sweep(**CASES["SWEEP"], seeds=[0, 1, 2], out=tmp_path, workers=2)
    after = {path: path.read_bytes() for path in tmp_path.rglob("*.npz")}
    assert (len(before), len(after), done.failures) == (2, 3, {})
    assert before.items() < after.items()
    assert len(list(tmp_path.rglob("*.pdf"))) == 3


def test_a_later_field_changes_no_key_while_it_is_at_its_default():
    for name, released in json.loads((RELEASED / "keys.json").read_bytes()).items():
        today = _registry.module(name).Config
        fields = [("later", tuple, (1, 2)), ("place", str, runs.local("here"))]
        later = dataclasses.make_dataclass("Later", fields, bases=(today,), frozen=True)
        for kind, with_local in (("checkpoint", False), ("sweep", True)):
            configs = [each.restored(released["config"]) for each in (today, later)]
            configs.append(configs[1].changed(later=(1, 3)))
            found = [keys.folder(RELEASED, name, c, with_local=with_local).name for c in configs]
            assert found[0] == found[1] == released[kind] != found[2], name
