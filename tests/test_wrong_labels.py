"""The margins are those of refits without each row, and they find the wrong labels."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_digits, make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix, f1_score, roc_auc_score
from sklearn.model_selection import cross_val_predict

from repro import data, regression
from repro.diagnostics import wrong_labels
from repro.errors import InputError
from repro.estimators import KernelClassifier
from repro.kernels import Laplace
from repro.regression import _approximation, _leverage
from repro.regression._problem import Problem

X, Y = (part[:900] for part in load_digits(return_X_y=True))
PAIRS = 0.7 * np.eye(10) + 0.3 * np.roll(np.eye(10), 1, axis=1)


@pytest.mark.parametrize("is_exact", [True, False])
def test_a_groups_residuals_are_those_of_a_fit_without_it(rng, monkeypatch, is_exact):
    monkeypatch.setattr(_approximation, "_CENTRES", (12,))
    x, y, weights = rng.normal(size=(60, 2)), rng.normal(size=(60, 3)), rng.uniform(1, 3, 60)
    x[1], kernel = x[0], Laplace(2.0)
    groups = rng.permutation(np.r_[np.arange(20), np.arange(20, 30).repeat(2), np.full(20, 30)])
    rows, gram = _approximation.Rows.of(x, y, weights), kernel(x)
    if is_exact:
        found = _leverage._exactly(Problem.of(kernel, x, y), rows, groups, 0.4)[0]
    else:
        features = regression._approximated("alpha", kernel, x, y, weights, groups).features
        found, centres = _leverage._on_features(features, rows, groups, 0.4), features.centres
        cross = kernel(x, features.problem.x[centres])
        gram = cross @ np.linalg.solve(kernel(features.problem.x[centres]), cross.T)
    for group in range(31):
        held, kept = groups == group, groups != group
        dual = np.linalg.solve(gram[np.ix_(kept, kept)] + np.diag(0.4 / weights[kept]), y[kept])
        assert_allclose(found[held], y[held] - gram[held][:, kept] @ dual, atol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("noise", [0.37, PAIRS], ids=["uniform", "pairs"])
def test_it_leads_cleanlab_and_tells_how_many_labels_are_wrong_and_how(rng, noise):
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    noisy = data.corrupt_labels(rng, Y, noise, 10)
    report, is_wrong = wrong_labels(X, noisy), noisy != Y
    chances = cross_val_predict(
        LogisticRegression(max_iter=500), X / 16, noisy, method="predict_proba"
    )
    theirs = roc_auc_score(is_wrong, -get_label_quality_scores(noisy, chances))
    assert roc_auc_score(is_wrong, report.scores) > theirs
    theirs = f1_score(is_wrong, find_label_issues(noisy, chances, n_jobs=1))
    assert f1_score(is_wrong, report.suggested != noisy) > theirs
    assert_allclose(report.rate, is_wrong.mean(), atol=0.04)
    assert np.mean(report.suggested == Y) > 0.9
    assert abs(report.confusion - confusion_matrix(Y, noisy)).sum() < 0.15 * len(Y)
    assert_array_equal(report.rows, np.argsort(-report.scores)[: len(report.rows)])


def test_few_rows_of_a_clean_set_are_flagged():
    assert wrong_labels(X, Y).rate < 0.03
    assert wrong_labels(*load_breast_cancer(return_X_y=True)).rate < 0.03


@pytest.mark.parametrize("most_exact", [8_000, 100])
def test_copies_of_a_wrong_label_do_not_vouch_for_each_other(rng, monkeypatch, most_exact):
    monkeypatch.setattr(_leverage, "_MOST_EXACT", most_exact)
    x, y = make_blobs(120, 4, centers=3, random_state=1)
    y[7] = (y[7] + 1) % 3
    rows = np.r_[np.arange(120), [7] * 9]
    for jitter, groups in (0, None), (1e-6, None), (0.05, rows):
        report = wrong_labels(x[rows] + rng.normal(0, jitter, (129, 4)), y[rows], groups=groups)
        assert sorted(report.rows) == [7, *range(120, 129)]


def test_the_classifier_has_the_same_scores_in_the_order_of_its_rows(rng):
    x, y = make_blobs(90, 3, centers=3, cluster_std=3, random_state=0)
    model, order = KernelClassifier(), rng.permutation(90)
    assert not hasattr(model, "label_scores_")
    assert model.fit(x, y)._repr_html_() and "label_scores_" not in vars(model)
    scores = model.label_scores_
    assert_allclose(scores, wrong_labels(x, y).scores)
    assert_allclose(model.fit(x[order], y[order]).label_scores_, scores[order], atol=1e-9)
    sure = scores.argmin()  # a weightless row beside it gets another label
    model.fit(np.r_[x, [x[sure] + 0.1]], np.r_[y, (y[sure] + 1) % 3], np.r_[np.ones(90), 0])
    assert_allclose(model.label_scores_, np.r_[scores, -scores[sure]], atol=0.2)
    assert_allclose(model.label_scores_[:90], scores, atol=1e-9)


def test_names_of_classes_stay_text_in_the_picture():
    x, y = np.arange(40.0)[:, None], np.repeat(["$a_b_c$", r"\frac"], 20)
    y[5], figure = y[-1], Figure()
    report = wrong_labels(x, y)
    report.plot(figure.subplots(1, 2))
    figure.draw_without_rendering()
    assert "'$a_b_c$' labelled as" in report.sentence
    with pytest.raises(InputError, match="two groups"):
        wrong_labels(x, y, groups=np.zeros(40))
