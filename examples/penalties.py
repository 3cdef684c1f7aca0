"""Ridge and lasso penalties on scikit-learn's diabetes data, and three ways to tune the ridge."""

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

# Each way tunes inside every training set, so that all three are scored honestly. The columns
# come on one scale, so no scaler is needed, and LOO has a closed form.
grid = bcv.family(bcv.BayesianLinear, {"alpha": np.logspace(0.5, -2.5, 7)})
tuned = {
    "K-fold MSE": bcv.Select(grid, cv=5, metric="mse"),
    "LOO ELPD": bcv.Select(grid, cv=bcv.LOO(), metric="elpd"),
    "evidence": bcv.BayesianLinear("evidence"),
}
result = bcv.compare(tuned, X, y, cv=10)
print(result.table[["elpd_diff", "elpd_diff_se", "mse", "n_fits"]].round(1))
for name in ("K-fold MSE", "LOO ELPD"):
    print(f"{name} most often chose {result.choice_shares(name).idxmax()}")
print(f"The evidence of all rows is highest at alpha={result.fits['evidence'].alpha_:.3g}")
