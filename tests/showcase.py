"""One result with every feature in it, under labels that are hard to print."""

from functools import cache

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor

import bayescv as bcv
from tests.support import refittable, with_outlier

NASTY = "<script>alert(1)</script> a|b $x^$ ../\"'*_ 模型"
DESIGN, Y = with_outlier(40)
X = pd.DataFrame({"x": DESIGN[:, 1], "side": np.arange(40) % 2}, [f"<i>{i}$" for i in range(40)])


@cache
def showcase():
    grid = {"n_neighbors": [9, 5, 2], "weights": ["uniform", "distance"]}
    models = {
        NASTY: refittable(DESIGN, Y),
        "_linear": bcv.family(bcv.BayesianLinear(), {"alpha": [1000, 30, 1]}),
        "knn": bcv.family(KNeighborsRegressor(), grid),
        "nested": bcv.Select(bcv.family(Ridge(), {"alpha": [1000, 1]}), cv=3),
    }
    schemes = {"kfold": bcv.Folds(4, repeats=2), "loo": bcv.LOO(), "waic": bcv.WAIC()}
    return bcv.compare(models, X, Y, cv=schemes, metrics=["mae"])
