"""A Gaussian process, an autoregression and a trend line forecast a simulated series."""

import numpy as np
import pymc as pm
from scipy.signal import lfilter

import bayescv as bcv

rng = np.random.default_rng(0)
time = np.linspace(-1, 1, 40)
y = time / 2 + lfilter([1], [1, -1.3, 0.6], rng.normal(0, 0.3, 40))

with pm.Model() as gp:
    kernel = pm.gp.cov.Matern32(1, pm.LogNormal("length", -1.5, 0.5))
    noise = pm.LogNormal("noise", -2, 0.5)
    pm.gp.Marginal(cov_func=kernel).marginal_likelihood("y", time[:, None], y, noise)

with pm.Model() as ar:
    rho, sigma = pm.Normal("rho", shape=3), pm.HalfNormal("sigma")
    pm.AR("y", rho, sigma, constant=True, init_dist=pm.Normal.dist(), observed=y)

models = {"gp": gp, "ar": ar, "trend": bcv.BayesianLinear()}
schemes = {"next step": bcv.LFO(20), "three steps": bcv.LFO(20, horizon=3)}
print(bcv.compare(models, time[:, None], y, cv=schemes))
