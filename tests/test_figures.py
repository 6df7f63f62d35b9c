import json
import re
import zipfile
from pathlib import Path
from unittest.mock import Mock

import jax
import numpy as np
import pytest
from jax.extend.core import jaxpr_as_fun
from numpy.testing import assert_allclose

from benchmarks.cuda import lowering, trainings
from repro import runs
from repro.networks._training import driver
from repro.runs._storage import gallery, store

COMMITTED = Path(__file__).parents[1] / "figures"


@pytest.fixture(scope="module")
def nothing_compiled():
    jax.clear_caches()


@pytest.fixture
def programs(nothing_compiled):
    """All that is compiled meanwhile, and by no earlier figure."""
    with lowering.noted() as found:
        yield found


def assert_fit_for_accelerators(programs):
    for jaxpr, x64 in list(programs):
        with jax.enable_x64(x64):
            shapes = [jax.ShapeDtypeStruct(a.shape, a.dtype) for a in jaxpr.in_avals]
            export = jax.export.export(jax.jit(jaxpr_as_fun(jaxpr)), platforms=["cuda", "tpu"])
            text = export(*shapes).mlir_module()
        assert not re.search(r"@\w*callback|stablehlo\.(send|outfeed)", text)
        assert not re.search(
            r"(?i)(cholesky|triangular_solve|@\w*(eigh|qr|(?<!re)lu|solver))\w*\W.*f64>", text
        )


@pytest.mark.slow
def test_the_check_for_accelerators_can_fail(programs, x64):
    for unfit in jax.numpy.linalg.eigh, lambda a: jax.pure_callback(np.sin, a, a):
        programs.clear()
        jax.jit(unfit)(np.eye(2))
        with pytest.raises((AssertionError, NotImplementedError, ValueError)):
            assert_fit_for_accelerators(programs)


@pytest.mark.parametrize("name", runs.names())
@pytest.mark.slow
def test_smoke(name, tmp_path, write_cifar, monkeypatch, request, programs):
    changes = {"fashion": request.getfixturevalue("fashion")} if name == "beyond.spike_head" else {}
    if name in ("lai.fig4", "beyond.human_noise", "beyond.convolutional", "beyond.pretrained"):
        monkeypatch.setattr("repro.data._cifar._RECORDS_PER_FILE", 20)
        changes["data"] = write_cifar(20)[0]
    if name == "beyond.pretrained":
        changes["model"] = request.getfixturevalue("dinov2")
    if name in ("beyond.human_noise", "beyond.pretrained"):
        changes["labels"] = request.getfixturevalue("write_human_labels")(np.arange(100) % 10)
    if name == "lai.fig3":
        changes = {"long_draws": 1, "corruptions": (0.6,), "max_time": 30.0}
    monkeypatch.setattr(driver, "train", train := Mock(wraps=driver.train))
    result = runs.run(name, "smoke", tmp_path, **changes)
    own = result.experiment.module.compute.__module__.removeprefix("repro.")
    assert own in trainings.CASES or not train.called, "`make test-cuda` must know its training"
    assert_fit_for_accelerators(programs)
    record = json.loads(store.path(tmp_path, name, ".json").read_text(encoding="utf-8"))
    assert record["format"] == 4
    assert {"versions", "device", "commit", "seconds"} <= set(record["environment"])
    assert [runs.Claim(**row) for row in record["claims"]] == runs.load(name, tmp_path).claims()
    assert record["claims"]
    assert "fails" not in {claim["status"] for claim in record["claims"]}
    assert not any(np.isinf(array).any() or np.isnan(array).all() for array in result.values())
    assert not [dim for dim in result.dataset.dims if "_axis_" in dim]
    assert all(claim["covers"] for claim in record["claims"])
    assert store.path(tmp_path, name, ".png").read_bytes().startswith(b"\x89PNG")
    assert store.path(tmp_path, name, ".pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize("name", runs.names())
def test_committed_claims_hold_or_are_explained_in_the_manual(name):
    differences = (COMMITTED.parent / "docs/differences.md").read_text(encoding="utf-8")
    result = runs.load(name, COMMITTED)
    claims = result.claims()
    assert len({claim.name for claim in claims}) == len(claims)
    for claim in claims:
        assert claim.status != "fails", claim
        assert claim.status == "holds" or claim.name in differences, claim
        if claim.status == "differs":
            assert "Prediction: " in claim.cause
            assert claim.cause.startswith("Conjecture: ") or "Control: " in claim.cause
        if result.replication:
            assert claim.replication, f"{claim.name} has changed since it was frozen"
            assert claim.replication["status"] == claim.status or claim.name in differences
    assert gallery.command(result) == f"python -m repro.{name} --preset paper"
    assert result.config == result.experiment.presets["paper"]


@pytest.mark.parametrize("name", runs.names())
@pytest.mark.slow
def test_committed_pictures_fit_a_page_and_are_labelled(name):
    for picture in runs.load(name, COMMITTED).pictures().values():
        panels = [a for a in picture.axes if a.axison and a.get_label() != "<colorbar>"]
        assert picture.get_figwidth() <= 7.25
        assert all(panel.get_xlabel() and panel.get_ylabel() for panel in panels)
        letters = [panel.get_title("left")[:3] for panel in panels]
        assert len(panels) == 1 or letters == [f"({c})" for c in "abcdefghijkl"[: len(panels)]]
        for panel in panels:
            for axis in panel.xaxis, panel.yaxis:
                assert axis.get_scale() != "symlog" or "linear" in axis.get_label_text()
            if legend := panel.get_legend():
                assert legend.get_bbox_to_anchor().y1 < panel.bbox.y0


def test_committed_origins_are_those_of_the_parts():
    for name in "lai.fig3", "lai.fig4", "haas.consistency", "haas.networks", "beyond.human_noise":
        origins = {origin["part"]: origin for origin in runs.load(name, COMMITTED).origins}
        for file in store.path(COMMITTED, name, ".parts").iterdir():
            stored = json.loads(zipfile.ZipFile(file).comment)["environment"]
            origin = origins[file.stem.rpartition("-")[0]]
            assert (origin["code"], origin["commit"]) == (stored["code"], stored["commit"])


def test_what_is_true_by_construction():
    found = runs.load("haas.fig1", COMMITTED).dataset
    assert abs(found.signal + found.spikes - found.fit).max("angle").dropna("model").max() < 1e-4
    assert_allclose(abs(found.neurons.sel(part="sine")).max(), 5000**-0.5, rtol=1e-3)
    found = runs.load("haas.fig2", COMMITTED).dataset
    spike = found.spiky - found.smooth
    assert_allclose([spike.max(), spike.integrate("offset")], [0.1, 2 * 0.1 * 0.01], rtol=0.01)
    assert runs.load("haas.activations", COMMITTED).dataset.kernel_error.max() < 1e-10
    found = runs.load("haas.double_descent", COMMITTED).dataset
    assert found.train.sel(features=slice(250, None)).max() < 1e-20
    found = runs.load("haas.consistency", COMMITTED).dataset
    assert found.train_error.sel(estimator=found.estimator.str.contains("spiky")).max() < 1e-15
    found = runs.load("lai.fig1", COMMITTED).dataset
    assert abs(found.networks.interp(grid=found.x) - found.y).max() < 0.01


def test_the_gallery_is_that_of_the_committed_results():
    written = (COMMITTED / "README.md").read_text(encoding="utf-8")
    assert written == gallery.page(runs.names(), COMMITTED), "run `python -m repro gallery`"
