"""Stored work is reused, or replaced, only if all that determined it is the same."""

import datetime
import importlib
import logging
import shutil
import sys
import threading
from functools import partial
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from repro import networks, runs
from repro._core import files, release
from repro.errors import InputError
from repro.networks._training import checkpoints
from repro.runs._batches import launch
from repro.runs._sources import values

HEAD = """
import importlib, os
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
import numpy as np
from repro import runs

@dataclass(frozen=True, kw_only=True)
class Config(runs.Config):
    scale: float = 1.0
    data: str | None = runs.local()
"""
GRID = """
def measure(config, i):
    with open("calls", "a") as calls:
        calls.write(str(i))
    if i == 1 and os.path.exists("break"):
        raise KeyboardInterrupt
    return {"v": float(%s)}

def compute(config, parts=None):
    return runs.grid(measure, config, {"i": [0, 1]}, parts, keep=True)
"""
# The lines above `measure`, the value that it gives, and the file that holds the 1 in that value.
SOURCES = {
    "the experiment": ("V = 1", "V", "study/e.py"),
    "a neighbour": ("import helper", "helper.V", "study/helper.py"),
    "a package's relative import": ("from lib import V", "V", "study/lib/deep.py"),
    "a late import": ("def f():\n    import helper\n    return helper.V", "f()", "study/helper.py"),
    "an import by name": ("", "importlib.import_module('helper').V", "study/helper.py"),
    "a module elsewhere": ("import far", "far.V", "elsewhere/far.py"),
    "a file read at import": ("V = np.loadtxt('data/a')", "V", "data/a"),
    "a file read once": ("f = cache(lambda: np.loadtxt('data/a'))", "f()", "data/a"),
    "a file beside it": ("", "Path(__file__).with_name('b').read_text()", "study/b"),
    "a local folder": ("", "Path(config.data, 'a').read_text()", "data/a"),
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(logging.getLogger("repro"), "propagate", True)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path / "elsewhere")])
    monkeypatch.setattr(launch, "locally", lambda jobs, *_: [job() or "" for job in jobs])
    monkeypatch.chdir(tmp_path)
    for name in "study/helper.py", "study/lib/deep.py", "elsewhere/far.py":
        write(name, "V = 1")
    write("study/lib/__init__.py", "from .deep import V")
    for name in "data/a", "study/b":
        write(name, "1")
    yield
    for name in "helper", "lib", "lib.deep", "far", "e":
        sys.modules.pop(name, None)


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True, parents=True)
    Path(name).write_text(text)


def edit(name):
    """At once and to the same length, which Python's cache of bytecode does not notice."""
    text = Path(name).read_text()
    write(name, "2" if text == "1" else text.replace("V = 1", "V = 2"))


def experiment(source):
    above, value, file = SOURCES[source]
    write("study/e.py", HEAD + above + GRID % value)
    return file, {"data": "data"} if "config.data" in value else {}


def calls():
    made = Path("calls").read_text() if Path("calls").exists() else ""
    Path("calls").write_text("")
    return made


def run(name="study/e.py", **options):
    return runs.run(name, out="out", **options)["v"].tolist()


def interrupted(**options):
    Path("break").touch()
    with pytest.raises(KeyboardInterrupt):
        run(**options)
    Path("break").unlink()


def stored():
    return sorted(runs.load(file)["v"].tolist() for file in Path("out").rglob("e.npz"))


@pytest.mark.parametrize("source", SOURCES)
def test_a_change_is_computed_anew_beside_the_old_work_and_is_named(source, caplog):
    file, settings = experiment(source)
    assert (run(**settings), run(**settings), calls(), caplog.text) == ([1, 1], [1, 1], "01", "")
    before = Path(file).read_text()
    edit(file)
    assert (run(**settings), calls(), stored()) == ([2, 2], "01", [[1, 1], [2, 2]])
    (line,) = [each for each in caplog.messages if "changed" in each]
    assert ("the data of data" if settings else Path(file).name) in line
    assert runs.load("study/e.py", "out")["v"].tolist() == [2, 2]
    write(file, before)
    assert (run(**settings), calls(), len(stored())) == ([1, 1], "", 2)


@pytest.mark.parametrize("source", ["a neighbour", "a file read once", "a local folder"])
@pytest.mark.parametrize("preset", ["paper", "smoke"])
def test_an_interrupted_run_mixes_in_no_other_parts_unless_asked(source, preset):
    file, settings = experiment(source)
    settings |= {"preset": preset, "scale": 2.0}
    interrupted(**settings)
    edit(file)
    shutil.copytree("out", "before")
    assert run(**settings) == [2, 2]
    assert len(list(Path("out").rglob("measure-i_0*"))) == 1 + (preset == "paper")
    shutil.rmtree("out")
    Path("before").rename("out")
    assert run(**settings, reuse=True) == [1, 2]
    assert (run(**settings), stored()) == ([2, 2], [[1, 2], [2, 2]])


def test_checkpoints_are_resumed_only_with_the_data_that_was_read():
    write(
        "study/e.py",
        HEAD
        + """
def compute(config, checkpoints=None):
    store, value = runs.Checkpoints(checkpoints), np.loadtxt("data/a")
    step, state = store.restore({"v": value})
    if not step:
        store.save(1, state)
    if os.path.exists("break"):
        raise KeyboardInterrupt
    return state
""",
    )
    interrupted()
    edit("data/a")
    assert run() == 2
    assert run(reuse=True) == 1


def test_data_that_has_only_moved_is_the_same():
    experiment("a local folder")
    run(data="data")
    Path("data").rename("moved")
    assert (run(data="moved"), calls(), len(stored())) == ([1, 1], "01", 1)


def test_a_new_version_of_the_package_resumes_and_says_so(monkeypatch, caplog):
    experiment("a neighbour")
    interrupted()
    monkeypatch.setattr(release, "code", lambda: "later")
    assert (run(), calls()) == ([1, 1], "011")
    assert "1 of 2 parts were computed by other code" in caplog.text


def test_float64_is_another_run():
    write("study/e.py", HEAD + "import jax" + GRID % "jax.numpy.ones(()).itemsize")
    with jax.enable_x64(True):
        assert run() == [8, 8]
    assert run() == [4, 4]


def test_a_module_that_is_older_than_its_files_is_not_run():
    experiment("a neighbour")
    sys.path.append("study")
    module = importlib.import_module("e")
    assert (run(module), run(module), calls()) == ([1, 1], [1, 1], "01")
    edit("study/helper.py")
    assert run(module) == run(importlib.reload(module)) == [2, 2]
    assert sys.modules["helper"].V == 1  # the user's own copy stays as it was


def test_each_experiment_has_its_own_neighbour():
    experiment("a late import")
    shutil.copytree("study", "other")
    edit("other/helper.py")
    found = [runs.run(f"{folder}/e.py")["v"][0] for folder in ("study", "other", "study")]
    assert found == [1, 2, 1]


def test_a_sweep_follows_an_edit_and_keeps_the_old_runs(caplog):
    file, _ = experiment("a neighbour")
    sweep = partial(runs.sweep, "study/e.py", out="out")
    first = sweep(seeds=[0, 1])
    assert (sweep(seeds=[0, 1]).rows, calls()) == (first.rows, "0101")
    edit(file)
    assert (sweep(seeds=[0, 1], reuse=True).rows, calls()) == (first.rows, "")
    second = sweep(seeds=[0])
    assert sum("helper.py changed" in each for each in caplog.messages) == 1
    assert (first.dataset.v.max(), second.dataset.v.min(), len(stored())) == (1, 2, 3)
    assert first.table.exists()
    assert runs.load_sweep("study/e.py", "out").v.values.tolist() == [[2, 2]]
    assert runs.load_sweep("study/e.py", "out", reuse=True).v[:, 0].values.tolist() == [2, 1]


@pytest.mark.parametrize(
    "functions",
    [
        "[one, two]",
        "[lambda c, i: {'v': 1}, lambda c, i: {'v': 2}]",
        "[partial(any_, k=k) for k in (1, 2)]",
        "[(lambda k: lambda c, i: {'v': k[0]})(np.array([k])) for k in (1, 2)]",
    ],
)
def test_each_function_has_its_own_parts_under_one_label(functions):
    write(
        "study/e.py",
        HEAD
        + f"""
def one(config, i): return {{"v": 1}}
def two(config, i): return {{"v": 2}}
def any_(config, i, k): return {{"v": k}}
def compute(config, parts=None):
    functions = {functions}
    grids = [runs.grid(f, config, {{"i": [0]}}, parts, label="{{i}}", keep=True) for f in functions]
    return {{"v": [each.v.item() for each in grids], "reused": len(parts.reused)}}
""",
    )
    assert run() == [1, 2]
    again = runs.run("study/e.py", out="out")
    assert (again["v"].tolist(), again["reused"], len(again.origins)) == ([1, 2], 2, 2)


def test_a_function_of_a_notebook_counts_by_its_code_and_its_globals():
    def defined(text):
        exec(text, names := {"__name__": "__main__", "lock": threading.Lock()})
        return values.digest(names["f"])

    text = "K = [1]\ndef g(): return K[0] + 1\ndef f(): return g(), lock, f"
    others = text.replace("[1]", "[2]"), text.replace("+", "-")
    assert len({defined(text), defined(f"unused = 1\n{text}"), *map(defined, others)}) == 3


def test_a_result_is_filed_under_the_config_of_its_run():
    write("study/e.py", HEAD + "def compute(c): return runs.Result(Config(), {'v': c.scale})")
    assert (run(scale=2.0), run(scale=3.0), stored()) == (2, 3, [2, 3])


def test_a_part_that_another_run_is_writing_is_left_alone():
    experiment("the experiment")
    run()
    part = next(Path("out").rglob("measure-i_0*"))
    with files.replacing(part) as other:
        other.write(part.read_bytes())
        run(recompute=True)
    assert run() == [1, 1]


def saved(arrays):
    runs.Result(runs.Config(), arrays).save("result.npz")
    return runs.load("result.npz")


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float8_e5m2, np.float16, np.int8, bool])
@pytest.mark.parametrize("in_grid", [False, True])
def test_types_and_masks_come_back(dtype, in_grid):
    given = {"a": np.array([1, 0, 1], dtype)}
    if dtype not in (jnp.bfloat16, jnp.float8_e5m2):
        given["masked"] = np.ma.masked_array(given["a"], [0, 0, 1])
    found = saved(runs.grid(lambda c, i: given, runs.Config(), {"i": [0, 1]}) if in_grid else given)
    for name, array in given.items():
        own = found[name][1] if in_grid else found[name]
        assert (own.dtype, own.tolist()) == (array.dtype, array.tolist())


def test_attributes_come_back_as_they_were_or_are_refused_at_the_first_point():
    attributes = {
        "shape": (2, [3]),
        "names": {1: "a"},
        "root": 1j,
        "file": Path("a"),
        "rate": np.float32(0.1),
        "day": datetime.date(2026, 1, 1),
        "since": np.datetime64("2026-01-01"),
        "none": None,
    }
    found = saved(xr.Dataset({"a": ((), 1, {"edges": np.eye(2)})}, attrs=attributes)).dataset
    assert repr(found.attrs) == repr(attributes)
    assert_array_equal(found.a.attrs["edges"], np.eye(2), strict=True)
    seen = []
    with pytest.raises(InputError, match="attribute"):
        runs.grid(
            lambda c, i: seen.append(i) or xr.Dataset(attrs={"f": print}),
            runs.Config(),
            {"i": [0, 1]},
        )
    assert seen == [0]
    whole = runs.with_sections({"a": 1}, wide=xr.Dataset({"a": 2}, attrs={"width": 8}))
    assert saved(whole).section("wide").attrs == {"width": 8}


def test_attributes_that_differ_between_points_become_coordinates():
    def measure(config, n):
        return xr.Dataset({"a": ((), n, {"unit": "m" * n})}, attrs={"best": n, "by": "us"})

    found = saved(runs.grid(measure, runs.Config(), {"n": [1, 2]})).dataset.sel(n=2)
    assert (found.best, found.a_unit, found.attrs, found.a.attrs) == (2, "mm", {"by": "us"}, {})


def test_repeated_coordinates_that_cannot_be_lined_up_are_refused_at_once():
    seen = []
    with pytest.raises(InputError, match=r"np\.unique"):
        runs.grid(
            lambda c, n: seen.append(n) or {"t": ("t", [1, 1, n])}, runs.Config(), {"n": [2, 3, 4]}
        )
    assert seen == [2, 3]


def test_saving_loses_no_other_result_and_refuses_any_other_file():
    assert (saved({"a": 1})["a"], saved({"a": 1})["a"], saved({"a": 2})["a"]) == (1, 1, 2)
    assert [runs.load(file)["a"] for file in sorted(Path().glob("result*"))] == [1, 2]
    np.savez("result.npz", mine=3)
    with pytest.raises(InputError, match="left alone"):
        saved({"a": 1})
    assert np.load("result.npz")["mine"] == 3


def test_a_picture_or_a_film_that_is_not_ours_stays(repro):
    experiment("the experiment")
    write("study/e.py", Path("study/e.py").read_text() + "def plot(r): return runs.panels(1, 1)[0]")
    run()
    assert repro("plot", "study/e.py", "--out", "out")[0] == 0
    mine = [Path(each) for each in ("out/e.png", "pictures/haas.fig2.png", "film.gif")]
    for file in mine:
        write(file, "mine")
    assert repro("plot", "study/e.py", "--out", "out")[0] == repro("show", "haas.fig2")[0] == 2
    run()
    with pytest.raises(InputError, match="left alone"):
        runs.Film(runs.panels(1, 1)[0], lambda _: None, 1).save("film.gif")
    assert ([file.read_text() for file in mine], len(stored())) == (["mine"] * 3, 2)


X = np.random.default_rng(0).normal(size=(8, 2))


class Clipped(nn.Module):
    limit: float = 50.0  # no output reaches it at the start

    @nn.compact
    def __call__(self, x):
        return nn.Dense(1)(x).clip(max=self.limit)


def late(factor):
    return optax.sgd(optax.piecewise_constant_schedule(0.1, {4_000: factor}))


def trained(network=Clipped(), rule=late(0.5), y=60 + X[:, 0], epochs=2, **options):  # noqa: B008
    return networks.train_sgd(network, X, y, [epochs], rule, **{"checkpoints": "c"} | options)


@pytest.fixture
def saves(monkeypatch):
    made, save = [], checkpoints.InFolder.save
    monkeypatch.setattr(checkpoints.InFolder, "save", lambda *a: made.append(1) or save(*a))
    return made


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"rule": late(0.01)}, "the optimiser"),
        ({"rule": optax.chain(optax.clip(1e4), late(0.5))}, "the optimiser"),
        ({"rule": optax.adam(0.1)}, "the optimiser"),
        ({"network": Clipped(70.0)}, "the network"),
        ({"y": X[:, 1]}, "the data"),
        ({"batch_size": 4}, "the method"),
    ],
)
@pytest.mark.slow
def test_a_checkpoint_is_of_one_network_optimiser_and_data(change, said, saves, caplog):
    first = trained()
    saves.clear()
    assert (trained(rule=late(0.5), network=Clipped()).loss[-1], saves) == (first.loss[-1], [])
    assert_allclose(trained(**change).loss, trained(**change, checkpoints=None).loss, rtol=1e-5)
    assert (bool(saves), len(list(Path("c").iterdir()))) == (True, 2)
    assert [f"since {said}" in each for each in caplog.messages] == [True]


def test_a_checkpoint_that_was_accepted_once_is_not_taken_for_the_real_run():
    first, other = trained(), optax.sgd(optax.constant_schedule(0.3))
    assert trained(rule=other, reuse=True).loss[-1] == first.loss[-1]
    mixed = trained(rule=other, reuse=True, epochs=3).loss[-1]
    assert trained(rule=other, epochs=3).loss[-1] < 0.9 * mixed


def test_a_checkpoint_of_other_versions_resumes_if_the_constants_agree(monkeypatch, saves, caplog):
    trained()
    saves.clear()
    monkeypatch.setattr(jax, "__version__", "99")
    trained(rule=optax.chain(optax.scale(1.0), late(0.5)))  # as a library's new code would trace
    assert (saves, "other versions" in caplog.text) == ([], True)
    trained(rule=late(0.01))
    assert saves
