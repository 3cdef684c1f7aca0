"""Input that cannot be scored is refused with its cause."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import OneHotEncoder

import bayescv as bcv
from tests.support import regression, stored

X, Y = regression(40)
GROUPS = np.arange(40) // 4
INDEX = np.random.default_rng(0).permutation(40)
FRAME = pd.DataFrame(X, columns=list("abc"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": Y[:39]}, "X has 40 rows but y has 39"),
        ({"y": np.where(np.arange(40) == 3, np.nan, Y)}, "missing or infinite in rows 3"),
        ({"y": np.where(np.arange(40) == 3, np.inf, Y)}, "missing or infinite in rows 3"),
        ({"y": pd.Series([None, *Y[1:]], INDEX + 50, "Float64")}, f"in rows {INDEX[0] + 50}"),
        ({"y": np.ma.masked_greater(Y, 2)}, "missing"),
        ({"y": np.where(Y > 0, "a", "b")}, "predicts numbers but y holds labels"),
        ({"X": FRAME, "y": pd.Series(Y, INDEX)}, "different order"),
        ({"X": FRAME, "groups": pd.Series(GROUPS, INDEX)}, "different order"),
        ({"X": None}, "needs data"),
        ({"cv": 41}, "41 folds from 40 rows"),
        ({"cv": 1}, "from 2 to 40"),
        ({"cv": "loo"}, "not a scheme"),
        ({"cv": {}}, "at least one"),
        ({"cv": [5, 10]}, "pass a dict"),
        ({"cv": bcv.WAIC()}, "No model can be scored"),
        ({"cv": 11, "groups": GROUPS}, "11 folds from 10 groups"),
        ({"groups": GROUPS[:5]}, "one group label for each row"),
        ({"groups": np.zeros(40)}, "only 1 group"),
        ({"unit": "group"}, "'row' or 'trial'"),
        ({"seed": None}, "seed must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"sampler": {"draw": 5}}, "Unknown sampler setting"),
        ({"metrics": ["auc"]}, "Unknown metric"),
        ({"metrics": ["error_rate"]}, "two values"),
        ({"metrics": {"mean": lambda y, p: np.mean(y - p)}}, "one loss for each row"),
        ({"metrics": {"mse": lambda y, p: y}}, "Rename"),
        ({"models": {}}, "at least one"),
        ({"models": [Ridge()]}, "as a dict"),
        ({"models": {"m": Ridge}}, "Model 'm': the class Ridge"),
        ({"models": {"m": "ridge"}}, "not supported"),
        ({"models": {"m": OneHotEncoder()}}, "no predict method"),
        ({"models": {"m": LogisticRegression()}}, "predicts classes"),
    ],
)
def test_bad_input_is_refused(changes, message):
    with pytest.raises(bcv.InputError, match=message):
        bcv.compare(**{"models": {"m": Ridge()}, "X": X, "y": Y} | changes)


LOG_LIK = np.random.default_rng(0).normal(-2, 0.1, (200, 6))
COUNTS = np.array([3, 0, 0, 1, 5, 2])


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (stored(LOG_LIK, COUNTS + 1), "in value"),
        (stored(LOG_LIK, COUNTS[::-1]), "in order"),
        (stored(LOG_LIK[:, :5], COUNTS[:5]), r"shape \(5,\)"),
        (stored(LOG_LIK, COUNTS, list("acbdef")), "same row labels in a different order"),
    ],
)
def test_models_of_different_responses_are_refused(other, message):
    with pytest.raises(bcv.InputError, match=message):
        bcv.compare({"one": stored(LOG_LIK, COUNTS, list("abcdef")), "other": other})
