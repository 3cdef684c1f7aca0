"""10-fold cross-validation of a ridge regression, against cross_val_predict."""

import numpy as np
from harness import IS_SMALL, measure, report, timed
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_predict

SHAPES = [(500, 10), (5000, 20), (50_000, 50)]
FOLDS = KFold(10, shuffle=True, random_state=0)


def data(shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    return X, X[:, 0] + rng.normal(size=len(X))


def ours(shape):
    import bayescv as bcv

    X, y = data(shape)
    for _ in range(15):
        with timed():
            mse = bcv.compare({"m": Ridge()}, X, y, cv=FOLDS).table.mse.item()
    return mse


def peer(shape):
    X, y = data(shape)
    for _ in range(15):
        with timed():
            mse = np.mean((cross_val_predict(Ridge(), X, y, cv=FOLDS) - y) ** 2)
    return mse


if __name__ == "__main__":
    for shape in SHAPES[:1] if IS_SMALL else SHAPES:
        runs = measure(ours, shape), measure(peer, shape)
        np.testing.assert_allclose(runs[0].answer, runs[1].answer, rtol=1e-10)
        report(f"{shape[0]:,} rows of {shape[1]} features", *runs)
