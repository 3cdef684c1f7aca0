"""Compare two PyMC models and a scikit-learn one on data with one stray row."""

import numpy as np
import pymc as pm
from sklearn.linear_model import BayesianRidge

import bayescv as bcv

rng = np.random.default_rng(1)
x = np.append(rng.normal(size=119), 4.0)
y = np.append(1 + 2 * x[:119] + rng.normal(size=119), -9.0)

with pm.Model() as normal:
    mean = pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * x
    pm.Normal("y", mean, pm.HalfNormal("sigma", 3), observed=y)

with pm.Model() as robust:
    mean = pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * x
    pm.StudentT("y", nu=4, mu=mean, sigma=pm.HalfNormal("sigma", 3), observed=y)

result = bcv.compare({"normal": normal, "robust": robust, "ridge": BayesianRidge()}, x[:, None], y)
print(result)

stray = result.pointwise.sel(model="normal", cv="loo", obs=119)
print(
    f"\nRow 119 had Pareto k = {stray.pareto_k:.2f}. PSIS put its ELPD at "
    f"{stray.elpd_first:.1f}; a {stray.source.item()} puts it at {stray.elpd:.1f}."
)
