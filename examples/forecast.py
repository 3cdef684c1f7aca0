"""A seasonal baseline, a regression on lags and a state-space model forecast a year ahead.

It needs pymc-extras, and writes forecast.html.
"""

import numpy as np
import pandas as pd
import pymc as pm
from pymc_extras.statespace import structural
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import bayescv as bcv

rng = np.random.default_rng(0)
quarters = pd.date_range("2008-01-01", periods=64, freq="QS")
level, season = np.cumsum(rng.normal(0, 0.5, 64)), np.tile([1.5, 0, -2, 0.5], 16)
sales = pd.Series(level + season + rng.normal(0, 0.5, 64), quarters, name="sales")

# A forecast of four quarters knows only the sales of a year ago or more.
lags = {f"lag {n}": sales.shift(n) for n in (4, 5)}
X = pd.DataFrame({"quarter": quarters.quarter, **lags}, quarters).dropna()
quarter = (OneHotEncoder(), ["quarter"])
baseline = make_pipeline(make_column_transformer(quarter), bcv.BayesianLinear("evidence"))
lagged = make_pipeline(
    make_column_transformer(quarter, remainder="passthrough"), bcv.BayesianLinear("evidence")
)

parts = (
    structural.LevelTrend(order=1, innovations_order=1, name="level")
    + structural.TimeSeasonality(4, innovations=False, name="season")
    + structural.MeasurementError(name="error")
)
state_space = parts.build(verbose=False)
with pm.Model(coords=state_space.coords) as model:
    # The prior on the first state is wide, so its mean can be fixed.
    pm.Deterministic("P0", pm.math.constant(9 * np.eye(4)))
    pm.Deterministic("initial_level", pm.math.zeros(1))
    pm.Deterministic("params_season", pm.math.zeros(3))
    pm.Gamma("sigma_level", 3, 5, shape=1)
    pm.Gamma("sigma_error", 3, 5)
    state_space.build_statespace_graph(sales.to_frame())

models = {"seasonal baseline": baseline, "lags": lagged, "state space": model}
result = bcv.compare(models, X, sales[X.index], cv=bcv.LFO(24, horizon=4))
print(result)
print(result.by_horizon()["rmse"].unstack().round(2))
print("Wrote", result.report("forecast.html", title="Quarterly sales, a year ahead"))
