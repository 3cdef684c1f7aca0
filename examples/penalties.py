"""Ridge and lasso penalties on the diabetes data that scikit-learn ships."""

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Lasso
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayescv as bcv

X, y = load_diabetes(return_X_y=True)


def ridge(alpha):
    return make_pipeline(StandardScaler(), bcv.BayesianLinear(alpha))


def lasso(alpha):
    return bcv.WithNoise(make_pipeline(StandardScaler(), Lasso(alpha)))


# The largest penalty is the simplest model, so it comes first.
families = {
    "ridge": bcv.family(ridge, {"alpha": np.logspace(4, -1, 6)}),
    "lasso": bcv.family(lasso, {"alpha": [30, 10, 3, 1, 0.3, 0.1]}),
}
result = bcv.compare(families, X, y, cv=10)
for name in families:
    print(result.curve(name)[["train_mse", "mse", "mse_se", "elpd"]].round(1))
    print("Lowest MSE:", result.select(metric="mse", rule="min", family=name))
    print("One-SE choice:", result.select(metric="mse", family=name), end="\n\n")
