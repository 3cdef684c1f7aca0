"""A PLS calibration from spectra measured in triplicate, by repeated double cross-validation."""

import numpy as np
from sklearn.cross_decomposition import PLSRegression

import bayescv as bcv

rng = np.random.default_rng(0)
wavelengths = np.linspace(0, 1, 200)
bands = np.exp(-(((wavelengths - rng.uniform(0.2, 0.8, (4, 1))) / 0.1) ** 2))
amounts = rng.uniform(0, 1, (30, 4))
sample = np.repeat(np.arange(30), 3)
# Replicates share their sample's own quirks, and its one reference value.
spectra = (amounts @ bands + rng.normal(0, 0.03, (30, 200)))[sample]
spectra += rng.normal(0, 0.01, spectra.shape)
reference = (10 * amounts[:, 0] + rng.normal(0, 0.5, 30))[sample]

components = bcv.family(PLSRegression(scale=False), {"n_components": range(1, 13)})
models = {"pls": components, "nested": bcv.Select(components, rule="one_se")}
options = {"cv": bcv.Folds(5, repeats=10), "metrics": "q2"}
result = bcv.compare(models, spectra, reference, groups=sample, **options)
leaky = bcv.compare(models, spectra, reference, **options)

print(result.curve()[["rmse", "q2", "q2_se"]].round(3))
print(result.choice_shares().round(2))
for name, scored in (("samples kept whole", result), ("replicates split", leaky)):
    print(f"Nested RMSECV with {name}: {scored.table.rmse['nested', 'kfold']:.2f}")
