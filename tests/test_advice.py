"""The page of `diagnose` advises what is true for the next rows, and names the suspect ones."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

from repro import diagnostics
from repro.diagnostics import _candidates, diagnose, read_table
from repro.diagnostics._advice import Advice
from repro.diagnostics._candidates import GUESS, LINEAR, PLAIN, RIDGE, SPIKY, STOPPED
from repro.diagnostics._comparison import Comparison, _misordered
from repro.diagnostics._splits import Split, splits
from repro.errors import InputError


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def saved(x, **columns):
    pd.DataFrame(dict(zip("abcde", x.T, strict=False)) | columns).to_csv("t.csv", index=False)
    return "t.csv"


def candidates(table, kernel="ntk"):
    kind = _candidates.for_numbers if table.y.dtype.kind == "f" else _candidates.for_classes
    return kind(kernel, table.X.shape[1])


def advice(file, **options):
    table = read_table(file, "y", **options)
    return Advice.of(table, candidates(table))


def errors(comparison):
    return {name: own.mean() for name, own in comparison.misses.items()}


@pytest.mark.parametrize(
    ("means", "said"),
    [
        ((2, 1, 1, 1, 4), "use a linear model, which no kernel fit clearly beats. Plain"),
        ((2, 1, 1, 3, 4), "use tuned kernel ridge, or spiky-smooth interpolation if"),
        ((2, 1.5, 1, 3, 4), "use tuned kernel ridge. Plain interpolation has 2 times"),
        ((1, 1, 1, 3, 4), "or plain interpolation if every training row"),
        ((1, 2, 2, 3, 4), "use plain interpolation. "),
        ((3, 2, 2, 1.5, 1), "No fit clearly beats guessing"),
    ],
)
def test_the_advice_follows_the_errors(rng, means, said):
    names, misses, rows = (
        (PLAIN, SPIKY, RIDGE, LINEAR, GUESS),
        rng.uniform(1, 2, 500),
        np.arange(500),
    )
    every = {name: mean * misses for name, mean in zip(names, means, strict=True)}
    assert said in Comparison(Split("rows", "", rows % 5, rows), every, every).advice()


def test_the_ranking_error_is_one_less_the_auc_with_the_interval_of_a_bootstrap(rng):
    codes = rng.choice(3, 600, p=[0.8, 0.15, 0.05])
    scores = (np.eye(3)[codes] + rng.normal(size=(600, 3))).round(1)
    each = _misordered(scores, codes)
    assert_allclose(each.mean(), 1 - roc_auc_score(np.eye(3)[codes], scores))
    again = [_misordered(scores[r], codes[r]).mean() for r in rng.integers(600, size=(200, 600))]
    assert_allclose(each.std() / 600**0.5, np.std(again), rtol=0.2)


def test_repeated_features_in_a_sorted_table_all_count(rng):
    x = rng.integers(1, 5, (400, 3))
    chance = 1 / (1 + np.exp(2.5 - x[:, 0]))
    y = np.where(rng.uniform(size=400) < chance, "yes", "no")
    (found,) = advice(saved(x[y.argsort()], y=np.sort(y))).comparisons
    assert_allclose(errors(found)[LINEAR], np.minimum(chance, 1 - chance).mean(), atol=0.06)
    assert_allclose(errors(found)[GUESS], min(np.mean(y == "no"), np.mean(y == "yes")), atol=0.03)


def test_it_says_first_that_nothing_beats_guessing(rng):
    file = saved(rng.normal(size=(120, 2)), id=range(120), y=np.repeat(["case", "control"], 60))
    found = advice(file)
    assert found.opening().findings[0].startswith("Nothing beats guessing")
    assert found.opening().html.startswith("<p><b>No fit clearly beats guessing")
    assert "DummyClassifier()" in found.ending("").findings[0]


def test_a_rare_class_that_only_a_kernel_finds_decides_the_advice(rng):
    x = rng.normal(size=(200, 2))
    found = advice(saved(x, y=np.where((x**2).sum(1) > 6, "fault", "ok")))
    assert found.comparisons[0].advised in (STOPPED, PLAIN, SPIKY)


def test_a_wild_cell_does_not_win_the_advice_for_a_linear_model(rng):
    x = rng.normal(size=(150, 2))
    y, x[7, 1] = np.sin(2 * x[:, 0]) + x[:, 1] + rng.normal(0, 0.5, 150), -999
    (found,) = advice(saved(x, y=y)).comparisons
    assert (found.advised, errors(found)[RIDGE] < 0.5 * y.var()) == (RIDGE, True)
    y[20] = 9_999
    assert "'9999.0' in row 22. Check those first" in advice(saved(x, y=y)).opening().findings[2]


@pytest.mark.slow
def test_the_visits_of_a_patient_are_held_out_together(rng):
    who = np.arange(30).repeat(5)
    x = rng.normal(size=(30, 5))[who]
    y = x[:, 0] + rng.normal(size=30)[who] + rng.normal(0, 0.1, 150)
    found = advice(saved(x + rng.normal(0, 0.05, x.shape), case=[f"P{i}" for i in who], y=y))
    new, random = found.comparisons
    assert (new.split.name, found.table.group) == ("new groups", "case")
    assert errors(random)[PLAIN] < 0.1 < 0.7 < min(errors(new).values())  # offsets have variance 1


@pytest.mark.slow
def test_later_days_are_predicted_from_earlier_ones_alone(rng):
    days, y = pd.date_range("2020-01-01", periods=200), rng.normal(size=200).cumsum()
    found = advice(saved(np.zeros((200, 0)), day=days, y=y))
    later, random = found.comparisons
    assert all(kept.max() < held.min() for kept, held in later.split.folds())
    assert errors(later)[PLAIN] > 4 * errors(random)[PLAIN]
    assert "later rows" in found.opening().findings[2]


def test_which_columns_give_the_groups_and_the_time(rng):
    n, born = np.arange(60), pd.Timestamp("1950") + pd.to_timedelta(rng.permutation(60), "D")
    seen = pd.date_range("2020-01-01", periods=60)
    file = saved(n[:, None] % 7, born=born, seen=seen, site=n % 6, user_id=n // 3, y=n**0.5)
    usual, named = read_table(file, "y"), read_table(file, "y", ["a"], group="Site", time="a")
    assert (usual.group, usual.time, usual.X.shape[1]) == ("user_id", "seen", 5)
    assert (named.group, named.time, named.X.shape[1]) == ("site", "a", 3)
    assert_array_equal([usual.groups, named.groups, named.times], [n // 3, n % 6, n % 7])
    for split in splits(named)[1:]:
        unit = named.times if split.is_forward else named.groups
        assert all(not {*unit[kept]} & {*unit[held]} for kept, held in split.folds())
    plain = read_table(saved(n[:, None] % 7, town=np.resize([*"uvwxyz"], 60), y=n**0.5), "y")
    assert plain.groups is plain.times is None
    for options, said in ({"time": "town"}, "dates or numbers"), ({"group": "y"}, "the target"):
        with pytest.raises(InputError, match=said):
            read_table(file, "y", **options)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["ntk", "laplace"])
@pytest.mark.parametrize("are_classes", [False, True])
def test_each_line_of_python_fits_the_model_that_was_judged(rng, kernel, are_classes):
    x = rng.normal(size=(60, 2)) * [1, 50]
    y = x[:, 0] + rng.normal(size=60)
    table = read_table(saved(x, y=np.where(y > 0, "up", "down") if are_classes else y), "y")
    for title, fit in candidates(table, kernel).items():
        names = {"table": table}
        exec(f"{fit.imports}\nmodel = {fit.source}.fit(table.X, {fit.targets})", names)
        said, own = names["model"].predict(x[::2]), x if title == LINEAR else _candidates.scaled(x)
        judged = fit.estimator.fit(own, table.y).predict(own[::2])
        if are_classes:
            assert_array_equal(
                np.unique(table.y)[said.argmax(1)] if said.ndim > 1 else said, judged
            )
        else:
            assert_allclose(said, judged, atol=1e-6)


def test_one_column_of_two_values_can_settle_the_class():
    x = np.arange(60)[:, None] % 2
    assert "use a linear model" in diagnose(saved(x, y=["no", "yes"] * 30), "y")[1][2]


def test_a_table_that_cannot_be_judged_gets_its_true_cause(rng):
    with pytest.raises(InputError, match="'yes', is in 1 of 100 rows"):
        diagnose(saved(rng.normal(size=(100, 2)), y=["no"] * 99 + ["yes"]), "y")
    with pytest.raises(InputError, match="does not vary"):
        diagnose(saved(np.ones((60, 2)), y=["no", "yes"] * 30), "y")
    assert [file.name for file in Path().iterdir()] == ["t.csv"]


@pytest.mark.slow
def test_the_command_writes_one_page_that_opens_with_the_advice_and_ends_with_its_code(repro, rng):
    x = rng.uniform(size=(100, 2))
    y = x[:, 0] + (noise := rng.normal(0, 0.3, 100))
    saved(x, **{"<b>$a_b_c$": x[::-1, 1]}, note="text", y=1_000 * y, kind=(3 * x[:, 0]).astype(int))
    status, said = repro("diagnose", "t.csv", "--target", "Y", "--drop", "note", "kind")
    page = Path("t-diagnosis.html").read_text(encoding="utf-8")
    assert (status, page.count("<img"), "&lt;b&gt;$a_b_c$" in page) == (0, 2, True)
    assert page.index("use a linear model") < page.index("<img") < page.index("not on the target")
    assert page.endswith(".fit(table.X, table.y)</pre>\n")
    share, size = re.search(r"at most about ([\d.]+) .* or (\d+) in its units", said).groups()
    assert_allclose(
        [float(share), float(size)], [noise.var() / y.var(), 1_000 * noise.std()], rtol=0.1
    )
    exec(re.search(r"(?s)from repro.*table\.y\)", said)[0], names := {})
    assert names["model"].n_features_in_ == 3
    assert "left alone" in repro("diagnose", "t.csv", "--target", "y", "--out", "t.csv")[1]
    said = repro("diagnose", "t.csv", "--target", "kind")[1]
    assert all(words in said for words in ("classification error", "flipp", "t-diagnosis-2.html"))


@pytest.mark.slow
def test_the_suspects_have_the_numbers_of_the_files_rows(rng):
    x = rng.normal(size=(80, 2)) + np.repeat([[0], [9]], 40, 0)
    y = np.repeat(["=1+1", "$<i>_"], 40)
    y[[5, 60]] = y[[60, 5]]
    file = Path(saved(x, y=y))
    file.write_text(f"A title\n\n{file.read_text()}")
    Path("t-diagnosis-suspects.csv").write_text("my notes")
    page, _ = diagnose(file, "y")
    listed = pd.read_csv("t-diagnosis-suspects-2.csv").sort_values("row")
    assert listed.iloc[:, :3].to_numpy().tolist() == [[9, "$<i>_", "'=1+1"], [64, "'=1+1", "$<i>_"]]
    assert Path("t-diagnosis-suspects.csv").read_text() == "my notes"
    assert "<td>9</td><td>$&lt;i&gt;_</td>" in page.read_text("utf-8")


def test_an_unknown_kernel_is_refused_before_the_file_is_read():
    with pytest.raises(
        InputError, match="kernel must be one of ntk, laplace, gaussian; got 'relu'"
    ):
        diagnostics.diagnose("absent.csv", "price", kernel="relu")
