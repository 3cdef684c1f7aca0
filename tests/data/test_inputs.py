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


LOG_LIK = np.random.default_rng(0).normal(-2, 0.1, (200, 6))
COUNTS = np.array([3, 0, 0, 1, 5, 2])


def test_storage_type_is_no_difference_but_a_small_one_beside_a_large_mean_is():
    result = bcv.compare({"int": stored(LOG_LIK, COUNTS), "float": stored(LOG_LIK, COUNTS * 1.0)})
    assert result.table.elpd_diff.tolist() == [0] * 4
    with pytest.raises(bcv.InputError, match="in order"):
        bcv.compare({"a": stored(LOG_LIK, COUNTS + 1e9), "b": stored(LOG_LIK, COUNTS[::-1] + 1e9)})
