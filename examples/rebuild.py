"""A PyMC model whose feature selection and scales are learned inside each fold."""

import numpy as np
import pymc as pm
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.pipeline import make_pipeline

import bayescv as bcv

rng = np.random.default_rng(0)
X, y = rng.normal(size=(50, 1000)), rng.normal(20, 4, size=50)  # y has nothing to do with X


def regression(X, y, train):
    centre, scale = y[train].mean(), y[train].std()
    with pm.Model() as model:
        mean = pm.Normal("a") + X @ pm.Normal("b", shape=X.shape[1])
        pm.Normal("z", mean, pm.HalfNormal("sigma"), observed=(y - centre) / scale)
    standard = bcv.Transform(lambda y: (y - centre) / scale, lambda z: centre + scale * z)
    return bcv.Bayes(model, transform=standard)


select = SelectKBest(f_regression, k=5)
models = {
    "selected in each fold": make_pipeline(select, bcv.Rebuild(regression)),
    "selected beforehand": regression(select.fit_transform(X, y), y, np.ones(50, dtype=bool)),
}
result = bcv.compare(models, X, y, cv=5)
print(result.table[["elpd", "mse", "mse_se"]].round(1))
print(f"The variance of y is {y.var():.1f}. Only the model that saw every row seems to beat it.")
