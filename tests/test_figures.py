import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

from repro import runs
from repro.runs._storage import gallery, store

COMMITTED = Path(__file__).parents[1] / "figures"


@pytest.mark.parametrize("name", runs.names())
def test_smoke(name, tmp_path, write_cifar, monkeypatch, request, quick_compilation):
    changes = {"fashion": request.getfixturevalue("fashion")} if name == "beyond.spike_head" else {}
    if name == "lai.fig4":
        monkeypatch.setattr("repro.data._cifar._RECORDS_PER_FILE", 20)
        changes["data"] = write_cifar(20)[0]
    result = runs.run(name, "smoke", tmp_path, **changes)
    record = json.loads(store.path(tmp_path, name, ".json").read_text(encoding="utf-8"))
    assert record["format"] == 1
    assert {"versions", "device", "commit", "seconds"} <= set(record["environment"])
    assert record["claims"] == [
        dataclasses.asdict(claim) for claim in runs.load(name, tmp_path).claims()
    ]
    assert record["claims"]
    assert "fails" not in {claim["status"] for claim in record["claims"]}
    assert all(np.isfinite(array).all() for array in result.values())
    assert store.path(tmp_path, name, ".png").read_bytes().startswith(b"\x89PNG")
    assert store.path(tmp_path, name, ".pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize("name", runs.names())
def test_committed_claims_hold_or_are_explained_in_the_manual(name):
    differences = (COMMITTED.parent / "docs/differences.md").read_text(encoding="utf-8")
    for claim in runs.load(name, COMMITTED).claims():
        assert claim.status != "fails", claim
        if claim.status == "differs":
            assert claim.cause
            assert claim.name in differences
        if claim.status == "undecided":
            assert claim.measured is not None
            assert (
                f"\n- {claim.name}.\n" in differences.partition("## Claims that are undecided")[2]
            )


def test_the_gallery_is_that_of_the_committed_results():
    written = (COMMITTED / "README.md").read_text(encoding="utf-8")
    assert written == gallery.page(runs.names(), COMMITTED), "run `python -m repro gallery`"
