import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import bayescv as bcv
from tests.support import point, regression, stored

X, Y = regression(40)
GROUPS = np.arange(40) // 4
INDEX = np.random.default_rng(0).permutation(40)
FRAME = pd.DataFrame(X, columns=list("abc"))
REGRESSORS = {
    "m": Ridge(),
    "bayes": bcv.BayesianLinear(),
    "path": bcv.family(Ridge(), {"alpha": [9, 2]}),
}


@pytest.mark.parametrize(
    ("features", "y"),
    [
        (X.tolist(), Y.tolist()),
        (X, Y[:, None]),
        (FRAME.set_axis(INDEX), pd.Series(Y, INDEX)),
        (FRAME.set_axis([7] * 40), pd.DataFrame({"y": Y}, [7] * 40)),
        (FRAME.astype("Float64"), pd.Series(Y, dtype="Float64")),
        (FRAME.convert_dtypes(dtype_backend="pyarrow"), pd.Series(Y, dtype=object)),
        (pl.from_pandas(FRAME), pl.Series(Y)),
    ],
)
def test_containers_give_the_same_table(features, y):
    clean = bcv.compare(REGRESSORS, X, Y).table
    pd.testing.assert_frame_equal(bcv.compare(REGRESSORS, features, y).table, clean)


def test_sparse_features_are_fitted_the_long_way():
    result = bcv.compare({"m": LinearRegression()}, sparse.coo_array(X), Y)
    dense = bcv.compare({"m": LinearRegression()}, X, Y)
    np.testing.assert_allclose(result.table.mse, dense.table.mse, rtol=1e-4)


@pytest.mark.parametrize(
    "convert",
    [
        lambda y: y,
        lambda y: y.astype(float),
        lambda y: 2 * y - 1,
        lambda y: pd.Series(y, dtype="boolean"),
        lambda y: pd.Series(y.astype(int), dtype="Int64"),
        lambda y: np.where(y, "yes", "no"),
        lambda y: pd.Series(np.where(y, "yes", "no"), dtype="category"),
        lambda y: pl.Series(np.where(y, "yes", "no"), dtype=pl.Categorical),
    ],
)
def test_class_labels_give_the_same_table(convert):
    options = {"cv": 4, "metrics": ["error_rate", "brier"]}
    clean = bcv.compare({"m": LogisticRegression()}, X, (Y > 0).astype(int), **options)
    result = bcv.compare({"m": LogisticRegression()}, X, convert(Y > 0), **options)
    pd.testing.assert_frame_equal(result.table, clean.table)


@pytest.mark.parametrize("convert", [pd.Categorical, pl.Series, lambda g: [f"g{i}" for i in g]])
def test_group_labels_give_the_same_table(convert):
    clean = bcv.compare(REGRESSORS, X, Y, groups=GROUPS).table
    pd.testing.assert_frame_equal(
        bcv.compare(REGRESSORS, X, Y, groups=convert(GROUPS)).table, clean
    )


def test_pipelines_pick_columns_by_name_and_rows_keep_their_labels():
    frame = FRAME.assign(site=pd.Categorical(list("uv") * 20)).set_axis(INDEX + 100)
    encode = make_column_transformer((OneHotEncoder(), ["site"]), remainder="passthrough")
    model = make_pipeline(encode, Ridge())
    result = bcv.compare({"m": model}, frame, Y, cv=5)
    assert point(result).obs.values.tolist() == list(frame.index)
    polars = bcv.compare({"m": model}, pl.from_pandas(frame), Y, cv=5)
    pd.testing.assert_frame_equal(polars.table, result.table)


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


def test_storage_type_is_no_difference_but_a_small_one_beside_a_large_mean_is():
    result = bcv.compare({"int": stored(LOG_LIK, COUNTS), "float": stored(LOG_LIK, COUNTS * 1.0)})
    assert result.table.elpd_diff.tolist() == [0] * 4
    with pytest.raises(bcv.InputError, match="in order"):
        bcv.compare({"a": stored(LOG_LIK, COUNTS + 1e9), "b": stored(LOG_LIK, COUNTS[::-1] + 1e9)})
