import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

from repro import runs
from repro.runs import _gallery, _store

COMMITTED = Path(__file__).parents[1] / "figures"


@pytest.mark.parametrize("name", runs.names())
def test_smoke(name, tmp_path, write_cifar, monkeypatch):
    changes = {}
    if name == "lai.fig4":
        monkeypatch.setattr("repro.data._cifar._RECORDS_PER_FILE", 20)
        changes["data"] = write_cifar(20)[0]
    result = runs.run(name, "smoke", tmp_path, **changes)
    record = json.loads(_store.path(tmp_path, name, ".json").read_text(encoding="utf-8"))
    assert record["format"] == 1
    assert {"versions", "device", "commit", "seconds"} <= set(record["environment"])
    assert record["claims"] == [
        dataclasses.asdict(claim) for claim in runs.load(name, tmp_path).claims()
    ]
    assert {claim["status"] for claim in record["claims"]} in (
        {"holds"},
        {"undecided"},
        {"holds", "undecided"},
    )
    assert all(np.isfinite(array).all() for array in result.values())
    assert _store.path(tmp_path, name, ".png").read_bytes().startswith(b"\x89PNG")
    assert _store.path(tmp_path, name, ".pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize("name", runs.names())
def test_committed_claims_hold_and_fail_on_scrambled_arrays(name):
    result = runs.load(name, COMMITTED)
    assert {claim.status for claim in result.claims()} == {"holds"}
    if name == "lai.fig3":  # time is the first row of its arrays, so exchange p = 0 and 0.6
        scrambled = {
            key.replace("_0_", "_x_").replace("_2_", "_0_").replace("_x_", "_2_"): a
            for key, a in result.items()
        }
    else:
        axes = ("x", "angles", "grid", "features")
        rng = np.random.default_rng(0)
        scrambled = {
            key: a
            if key in axes or key.endswith("times")
            else rng.permutation(a.ravel()).reshape(a.shape)
            for key, a in result.items()
        }
    wrong = runs.Result(result.config, scrambled)
    wrong.name = name
    assert {claim.status for claim in wrong.claims()} != {"holds"}


def test_the_gallery_is_that_of_the_committed_results():
    written = (COMMITTED / "README.md").read_text(encoding="utf-8")
    assert written == _gallery.page(runs.names(), COMMITTED), "run `python -m repro gallery`"
