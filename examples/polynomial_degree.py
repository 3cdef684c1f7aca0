"""Choose a polynomial's degree by MSE and by ELPD, and score that choice honestly."""

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import bayescv as bcv

rng = np.random.default_rng(0)
X = rng.uniform(-1.5, 1.5, (80, 1))
y = X[:, 0] - X[:, 0] ** 3 + rng.normal(0, 0.4, 80)


def polynomial(degree):
    return make_pipeline(PolynomialFeatures(degree), bcv.BayesianLinear(alpha=0.05))


degrees = bcv.family(polynomial, {"degree": range(1, 10)})
result = bcv.compare({"poly": degrees, "nested": bcv.Select(degrees, rule="one_se")}, X, y)

print(result.curve(cv="loo")[["train_mse", "mse", "mse_se", "elpd", "elpd_se"]].round(3))
for metric in ("mse", "elpd"):
    print(f"One-SE choice by {metric}: {result.select('loo', metric, family='poly')}")
print(f"Honest MSE of choosing that way: {result.table.mse['nested', 'loo']:.3f}")
result.plot.curve(cv="loo")[0].figure.savefig("polynomial_degree.png", dpi=110)
