"""Folds drop a frame's labels only where that changes nothing."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.compose import make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.linear_model import Lasso, Ridge
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVR

import bayescv as bcv
from bayescv.data.frames import BareColumns, without_labels
from bayescv.models.estimators.labels import ignores_labels
from tests.support import point, regression

X, Y = regression(40)
FRAME = pd.DataFrame(X, columns=list("abc"))
FRAMES = {
    "doubles": FRAME,
    "singles": FRAME.astype("float32"),
    "integers": FRAME.round().astype(int),
    "doubles and integers": FRAME.assign(b=np.arange(40) % 3),
    "mixed": FRAME.round().astype({"a": "int8", "b": "float32", "c": "int16"}),
    "unnamed": pd.DataFrame(X.round(1)),
}
FOLDS = KFold(3)


@pytest.mark.parametrize("kind", FRAMES)
def test_bare_columns_give_the_same_bits_as_the_frame(kind):
    frame = FRAMES[kind]
    models = {
        "pls": PLSRegression(),
        "lasso": Lasso(0.01),
        # Rounding decides among its tied neighbours.
        "knn": make_pipeline(StandardScaler(), KNeighborsRegressor(3)),
        "svr": make_pipeline(PCA(2), SVR()),
        "noisy": bcv.WithNoise(Lasso(0.01), cv=2),
    }
    assert all(map(ignores_labels, models.values()))
    assert isinstance(without_labels(frame), BareColumns)
    result = bcv.compare(models, frame, Y, cv=FOLDS)
    for label, model in models.items():
        expected = cross_val_predict(model, frame.copy(), Y, cv=FOLDS)
        np.testing.assert_array_equal(point(result, label).prediction, expected, label)


@pytest.mark.parametrize(
    "frame",
    [
        FRAME.assign(d="text"),
        FRAME.assign(d=True),
        FRAME.astype("Float64"),
        FRAME.astype({"a": "category"}),
        FRAME.set_axis(["a", "a", "b"], axis=1),
        FRAME.set_axis(["a", 1, "b"], axis=1),
    ],
)
def test_other_frames_are_left_for_the_estimator_to_judge(frame):
    assert without_labels(frame) is frame


class NamedRidge(Ridge):
    def fit(self, X, y):
        return super().fit(X[["a", "b", "c"]], y)


class ByColumn:
    def split(self, X, y=None):
        yield np.flatnonzero(X.a > 0), np.flatnonzero(X.a <= 0)


def by_name():
    return make_column_transformer(("passthrough", ["a"]))


def test_whatever_reads_names_gets_them_beside_models_that_do_not():
    models = {
        "blind": Ridge(),
        "columns": make_pipeline(by_name(), Ridge()),
        "function": make_pipeline(FunctionTransformer(lambda X: X[["b"]]), Ridge()),
        "subclass": NamedRidge(),
    }
    choosers = {
        "candidate": bcv.Select(models, cv=2),
        "splitter": bcv.Select({"m": Ridge()}, cv=ByColumn()),
        "noise": bcv.WithNoise(Ridge(), cv=ByColumn()),
    }
    result = bcv.compare(models | choosers, FRAME, Y, cv=FOLDS)
    for label, model in (models | {"splitter": Ridge(), "noise": Ridge()}).items():
        expected = cross_val_predict(model, FRAME, Y, cv=FOLDS)
        np.testing.assert_allclose(point(result, label).prediction, expected, err_msg=label)
    assert list(result.fits["blind"].feature_names_in_) == list("abc")


def test_so_do_the_steps_after_one_that_is_told_to_give_frames():
    model = make_pipeline(StandardScaler(), by_name(), Ridge())
    with sklearn.config_context(transform_output="pandas"):
        expected = cross_val_predict(model, FRAME, Y, cv=FOLDS)
        result = bcv.compare({"m": model}, FRAME, Y, cv=FOLDS)
    np.testing.assert_allclose(point(result).prediction, expected)


def test_double_cv_of_a_frame_fits_arrays_and_equals_that_of_an_array(monkeypatch):
    seen, fit = set(), PLSRegression.fit
    monkeypatch.setattr(
        PLSRegression, "fit", lambda self, X, y: seen.add(type(X)) or fit(self, X, y)
    )
    select = {"m": bcv.Select(bcv.family(PLSRegression(), {"n_components": [1, 2]}), cv=KFold(2))}
    framed, plain = (bcv.compare(select, one, Y, cv=FOLDS) for one in (FRAME, X))
    assert seen == {np.ndarray}
    assert framed.choices.equals(plain.choices)
    np.testing.assert_allclose(point(framed).prediction, point(plain).prediction, rtol=1e-11)
