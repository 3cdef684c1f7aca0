"""From a DataFrame to a report that a colleague can read."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import bayescv as bcv

rng = np.random.default_rng(0)
flats = pd.DataFrame(
    {"area": rng.uniform(30, 120, 200), "district": rng.choice(["north", "centre", "port"], 200)},
    index=[f"flat {number}" for number in range(200)],
)
flats["rent"] = 300 + 9 * flats.area + 200 * (flats.district == "centre")
flats["rent"] += 60 * rng.standard_t(3, 200)
flats.loc["flat 17", ["area", "rent"]] = 260, 900

encode = make_column_transformer((OneHotEncoder(), ["district"]), (StandardScaler(), ["area"]))
models = {
    "normal": make_pipeline(encode, bcv.BayesianGLM("normal")),
    "robust": make_pipeline(encode, bcv.BayesianGLM("student_t")),
    "boosting": make_pipeline(encode, bcv.WithNoise(HistGradientBoostingRegressor(max_iter=30))),
}
schemes = {"kfold": 10, "waic": bcv.WAIC()}
result = bcv.compare(models, flats.drop(columns="rent"), flats.rent, cv=schemes, metrics="mae")

print(result.verdict)
print(result.by("district")[["n_scored", "elpd_diff", "elpd_diff_se", "mae"]].round(1))
print("Wrote", result.report("rents.html", title="Which model predicts rents best?"))
print("Wrote", result.save("rents.nc"))
