import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import bayescv as bcv
from tests.support import regression, stored

X, Y = regression(12)
LOG_LIK = np.random.default_rng(0).normal(-2, 0.1, (200, 12))
COUNTING = np.arange(12)
SHUFFLED = np.random.default_rng(0).permutation(12)
DAYS = pd.date_range("2020", periods=13)


def pair(first, second, y=None):
    return {"a": stored(LOG_LIK, y, first), "b": stored(LOG_LIK, y, second)}


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (COUNTING, SHUFFLED, "different order"),
        (None, SHUFFLED, "different order"),
        (SHUFFLED + 1, COUNTING + 1, "different order"),
        (SHUFFLED + 1, COUNTING, "different order"),
        (COUNTING, COUNTING + 100, "different row labels"),
        (COUNTING + 100, COUNTING + 101, "different row labels"),
        (DAYS[1:], DAYS[:-1], "different row labels"),
        (list("abcdefghijkl"), list("bcdefghijklm"), "different row labels"),
    ],
)
def test_draws_of_other_rows_are_refused(first, second, message):
    with pytest.raises(bcv.InputError, match=message):
        bcv.compare(pair(first, second))


def test_a_shuffle_within_tied_responses_is_refused():
    within_ties = COUNTING.reshape(6, 2)[:, ::-1].ravel()
    with pytest.raises(bcv.InputError, match="different order"):
        bcv.compare(pair(COUNTING, within_ties, COUNTING // 2))


@pytest.mark.parametrize(
    ("labels", "y"),
    [(SHUFFLED, Y), (SHUFFLED, pd.Series(Y)), (COUNTING + 100, pd.Series(Y, COUNTING + 50))],
)
def test_draws_of_other_rows_than_an_estimators_are_refused(labels, y):
    with pytest.raises(bcv.InputError, match="row labels"):
        bcv.compare({"draws": stored(LOG_LIK, None, labels), "ridge": Ridge()}, X, y)


@pytest.mark.parametrize(
    ("first", "second", "y"),
    [
        (COUNTING, COUNTING + 1, None),
        (SHUFFLED, SHUFFLED, None),
        (COUNTING, DAYS[1:], None),
        (COUNTING, list("abcdefghijkl"), None),
        (COUNTING, SHUFFLED, Y),
        (COUNTING + 100, COUNTING + 101, Y),
    ],
)
def test_labels_that_agree_or_say_nothing_or_are_vouched_for_by_y_pass(first, second, y):
    assert (bcv.compare(pair(first, second, y)).table.elpd_diff == 0).all()


@pytest.mark.parametrize("index", [SHUFFLED, SHUFFLED + 1, COUNTING + 50, DAYS[1:]])
def test_default_labels_suit_any_index(index):
    models = pair(COUNTING, COUNTING + 1) | {"c": stored(LOG_LIK, None, index), "ridge": Ridge()}
    result = bcv.compare(models, X, pd.Series(Y, index), cv=bcv.LOO())
    assert pd.Index(result.pointwise.obs.values).equals(pd.Index(index))
