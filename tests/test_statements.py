"""From a theorem to its code, a reader's own target, and the claims of several seeds."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from repro import runs
from repro._core import formula
from repro.errors import InputError
from repro.runs import _citations
from repro.runs._batches import launch, pooled

ROOT = Path(__file__).parents[1]
STUDY = """
from dataclasses import dataclass
import numpy as np
from repro import runs

@dataclass(frozen=True, kw_only=True)
class Config(runs.Config):
    draws: int = 2
    shift: float = 1.0

def compute(config):
    values = config.shift + 0.3 * np.random.default_rng(config.seed).standard_normal(config.draws)
    return runs.Result(config, {"value": ("draw", values), "one": config.seed})

def plot(result):
    figure, axis = runs.panels(1, 1)
    axis.plot(result["value"])
    return figure

def claims(result):
    covers = runs.covering("numbers", draws=result.config.draws)
    mean = runs.mean(result.dataset.value)
    return [
        runs.claim("Positive", "", "mean", mean, runs.expect.above(0), covers=covers),
        runs.claim("Small", "", "seed", result["one"], runs.expect.below(100)),
    ]
"""


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setattr(launch, "locally", lambda jobs, *_: [job() or "" for job in jobs])
    (file := tmp_path / "study.py").write_text(STUDY)
    return file


@pytest.mark.parametrize(
    ("source", "statement", "is_cited"),
    [
        ("Theorem 4.1, (13)", "Theorem 4.1", True),
        ("Theorem 4.1, Proposition D.2", "prop d2", True),
        ("Theorem 4.2 i), Lemma E.1", "thm. 4.2 i)", True),
        ("Lemmas B.7, B.8", "lemma  B.8", True),
        ("Lemma E.10", "Lemma E.1", False),
        ("Lemma C.13, Proposition C.12", "Lemma C.12", False),
        ("Theorem 4.1", "Theorem 4", False),
        ("Figure 1(c)", "Fig. 1", True),
        ("inconsistency theorem", "consistency theorem", False),
        ("assumption (N)", "Assumption (N)", True),
        ("hypothesis ii)", "hypothesis i)", False),
        ("ours", " ", False),
    ],
)
def test_citations(source, statement, is_cited):
    assert _citations.cites(source, statement) == is_cited


@pytest.mark.slow
def test_show_finds_a_theorems_claims_picture_and_source(repro, tmp_path):
    status, said = repro("show", "Theorem", "4.1")
    assert status == 0
    assert (tmp_path / "pictures/lai.rates.png").exists()
    assert str(Path("repro", "lai", "rates.py")) in said
    assert ("attains the minimax rate" in said, "levels off" in said) == (True, False)
    for asked, hint in ("lai.rats", "lai.rates"), ("Lemma A.1", "docs/lai.md"):
        status, said = repro("show", asked)
        assert (status, hint in said) == (2, True)


@pytest.mark.parametrize("paper", ["lai", "haas"])
def test_the_tables_of_statements_link_to_claims_picture_and_source(paper):
    table = (ROOT / f"docs/{paper}.md").read_text("utf-8").partition("## Every statement")[2]
    names = re.findall(r"\[(\w+)\.(\w+)\]\(", table)
    assert len(names) > 10
    assert not re.findall(r"`(?:lai|haas|beyond)\.\w+`", table)
    for folder, name in names:
        assert (
            f"[{folder}.{name}](../figures/README.md#{folder}{name}) "
            f"([picture](../figures/{folder}/{name}.png), [source](../repro/{folder}/{name}.py))"
        ) in table


def test_run_takes_a_figures_own_flags(repro):
    assert repro("run", "haas.fig2", "--rho", "0.25")[0] == 0
    assert runs.load("haas.fig2").config.rho == 0.25
    assert "--smooth-bandwidth" in repro("run", "haas.fig2", "--help")[1]
    assert repro("run", "haas.fig2", "--roh", "0.25")[0] == 2


@given(st.floats(-3, 3), st.floats(0.1, 3))
def test_a_formula_has_numpys_values(a, b):
    x = np.linspace(0, 1, 7)
    text = f" {a} * np.sin({b}*pi*x) - 2*abs(x - .5)^2 + maximum(x, 0.3)/e + -(x > 0.5)"
    expected = a * np.sin(b * np.pi * x) - 2 * abs(x - 0.5) ** 2 + np.maximum(x, 0.3) / np.e
    assert_allclose(formula.evaluated(text, x=x), expected - (x > 0.5), atol=1e-12)
    assert formula.evaluated(str(a), x=x).tolist() == [a] * 7


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("sin(2 pi x)", "cannot be read"),
        ("", "cannot be read"),
        ("y + 1", "y is not understood"),
        ("sin(x, x)", "is not understood"),
        ("open('f', 'w')", "is not understood"),
        ("x.T", "is not understood"),
        ("1/x", "not finite at x = 0"),
        ("9**9**9**9", "not finite"),
        ("x+" * 500 + "x", "at most 300"),
        (3, "must be a text"),
    ],
)
def test_a_bad_target_is_refused_before_the_work(text, said):
    with pytest.raises(InputError, match=said):
        runs.run("lai.rates", "paper", target=text)


@pytest.mark.slow
def test_three_figures_take_the_readers_target(tmp_path):
    found = runs.run("lai.fig1", "smoke", tmp_path, target="3*x", noise=1e-6).dataset
    assert_allclose(found.y[0], 3 * found.x, atol=1e-4)
    assert runs.load("lai.fig1", tmp_path).config.target == "3*x"
    # Had the data or the truth kept the usual target, these risks would be near ½.
    risk = runs.run("lai.rates", "smoke", target="x", noise=0.01, sizes=(4, 100)).dataset.risk
    assert risk.sel(regime="overfitted").max() < 0.01
    result = runs.run("haas.fig1", "smoke", target="x2", noise=0.01, points=60)
    assert_allclose(result["y"], result["x"][:, 1], atol=0.05)
    assert result.dataset.risk.sel(model="laplace") < 0.01
    truth = result.plot().axes[0].lines[-1]
    assert_allclose(truth.get_ydata(), np.sin(truth.get_xdata()), atol=1e-12)


def test_a_sweep_judges_the_draws_of_all_seeds_together(study, tmp_path):
    done = runs.sweep(study, {"shift": [1.0, 2.0]}, seeds=range(4), out=tmp_path)
    assert [each.settings for each in done.pooled] == [{"shift": 1.0}, {"shift": 2.0}]
    (positive, small), values = done.pooled[0].claims, done.dataset.value.sel(shift=1).values
    assert "undecided" in {row["status"] for row in done.rows if row["shift"] == 1}
    assert (positive.status, positive.covers) == ("holds", "numbers; draws = 8")
    assert_allclose((positive.measured, positive.error), runs.mean(values.ravel()))
    assert (small.measured, small.status) == (1.5, "holds")
    assert "each judged alone" in small.covers
    assert len(done.pooled[0].result.plot().axes[0].lines[0].get_ydata()) == 8
    assert len([*tmp_path.glob("study/pooled-*.png"), *tmp_path.glob("study/pooled-*.md")]) == 4
    assert runs.sweep(study, out=tmp_path).pooled == []


@pytest.mark.parametrize("name", runs.names())
@pytest.mark.slow
def test_every_figure_can_be_pooled(name):
    """With itself, which must leave each mean where it is."""
    result = runs.load(name, ROOT / "figures")
    joint, alone = pooled.pooled({}, [result, result]), {c.name: c for c in result.claims()}
    for claim in joint.claims:
        if claim.error is not None and "one network for each p" not in alone[claim.name].covers:
            assert_allclose(
                claim.measured, alone[claim.name].measured, 1e-5, 1e-7, err_msg=claim.name
            )
    assert joint.result is None or joint.result.plot()


def test_a_replication_is_stored_beside_the_first_values_and_stays(study, repro, tmp_path):
    first = runs.run(study, out="figures", draws=9).claims()
    status, said = repro("replicate", study)
    assert (status, '1 of those kept their status, and the others became 1 "fails"' in said) == (
        0,
        True,
    )
    rows = json.loads((tmp_path / "figures/study.json").read_bytes())["claims"]
    fresh = runs.run(study, seed=2027, draws=9).claims()
    for row, before, again in zip(rows, first, fresh, strict=True):
        assert (row["measured"], row["status"]) == (before.measured, before.status)
        second = {"measured": again.measured, "error": again.error, "status": again.status}
        assert row["replication"] == {"seed": 2027} | second
    assert (
        repro("replicate", study, "--seed", "5")[0]
        == repro("replicate", study, "--seed", "0")[0]
        == 2
    )
    runs.run(study, out="figures", draws=9)
    assert "**fails**: 2027" in repro("verify", study)[1]
    study.write_text(STUDY.replace("below(100)", "below(5000)"))
    assert [
        bool(c.replication) for c in runs.load("figures/study.npz", experiment=study).claims()
    ] == [True, False]


def test_a_replication_belongs_to_the_data_and_the_values_of_the_first_run(study, repro, tmp_path):
    study.write_text(
        STUDY.replace("(runs.Config):", "(runs.Config):\n    data: str = runs.local()")
    )
    (tmp_path / "mine.txt").write_text("1")
    runs.run(study, out="figures", data="mine.txt")
    assert "other data in `data`" in repro("replicate", study)[1]
    assert repro("replicate", study, "--data", "mine.txt")[0] == 0
    study.write_text(study.read_text().replace("config.seed", "config.seed + 1"))
    runs.run(study, out="figures", data="mine.txt", force=True)
    assert not runs.load("figures/study.npz", experiment=study).replication
