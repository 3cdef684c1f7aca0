"""Repeated double cross-validation of 15 PLS components, against a loop over GridSearchCV."""

import numpy as np
import pandas as pd
from harness import IS_SMALL, data_set, measure, report, timed
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import GridSearchCV, KFold, RepeatedKFold

N_REPEATS = 1 if IS_SMALL else 10
OUTER = RepeatedKFold(n_splits=4, n_repeats=N_REPEATS, random_state=0)
# Nine rows in each, so that the search's mean over folds is the pooled MSE.
INNER = KFold(5, shuffle=True, random_state=0)
GRID = {"n_components": range(1, 16)}


def simulate():
    rng = np.random.default_rng(0)
    amounts = rng.normal(size=(60, 6))
    spectra = amounts @ rng.normal(size=(6, 401)).cumsum(axis=1) + rng.normal(size=(60, 401))
    return pd.DataFrame(np.column_stack([amounts[:, 0] + rng.normal(0, 0.1, 60), spectra]))


def ours(X, y):
    import bayescv as bcv

    with timed():
        select = bcv.Select(bcv.family(PLSRegression(scale=False), GRID), cv=INNER)
        return bcv.compare({"m": select}, X, y, cv=OUTER).pointwise.prediction.values[0, 0]


def peer(X, y):
    predictions = np.zeros(len(y))
    with timed():
        search = GridSearchCV(
            PLSRegression(scale=False), GRID, cv=INNER, scoring="neg_mean_squared_error"
        )
        for train, test in OUTER.split(X):
            predictions[test] += search.fit(X[train], y[train]).predict(X[test]) / N_REPEATS
    return predictions


if __name__ == "__main__":
    frame = data_set("gasoline", simulate)
    table = frame.to_numpy()
    runs = [measure(side, table[:, 1:].copy(), table[:, 0].copy()) for side in (ours, peer)]
    np.testing.assert_allclose(runs[0].answer, runs[1].answer, atol=1e-8)
    report("Repeated double CV", *runs)
    framed = measure(ours, frame.iloc[:, 1:], frame.iloc[:, 0])
    np.testing.assert_allclose(framed.answer, runs[0].answer, atol=1e-8)
    report("The same on a DataFrame, against an array", framed, runs[0])
