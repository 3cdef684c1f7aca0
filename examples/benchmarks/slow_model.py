"""A horseshoe regression with more features than rows, against a refit for each row in doubt.

No draws can be moved here, so it also shows what trying costs.
"""

import numpy as np
from harness import measure, report, timed

N_ROWS, N_FEATURES = 40, 80


def build():
    import pymc as pm

    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_ROWS, N_FEATURES))
    y = X[:, :4] @ [3, -2, 1.5, 1] + rng.normal(size=N_ROWS)
    # The regularised horseshoe of Piironen and Vehtari (2017), with a slab of scale 3.
    with pm.Model() as model:
        sigma = pm.LogNormal("sigma", 0, 0.5)
        scales = pm.HalfNormal("tau", 0.1) * pm.HalfStudentT("local", 3, 1, shape=N_FEATURES)
        slopes = pm.Normal("z", shape=N_FEATURES) * scales / pm.math.sqrt(1 + (scales / 3) ** 2)
        pm.Normal("y", X @ slopes, sigma, observed=y)
    return model


def leave_one_out(refit, method):
    import bayescv as bcv

    models, sampler = {"m": build()}, {"target_accept": 0.99, "method": method}
    with timed():
        return bcv.compare(models, cv=bcv.LOO(refit=refit), sampler=sampler).table.iloc[0]


if __name__ == "__main__":
    ways = {
        "Default": (True, "auto"),
        "No moves tried": (True, "nuts"),
        "A refit each": ("each", "nuts"),
    }
    # This fills the compile cache.
    measure(leave_one_out, False, "nuts")
    runs = [measure(leave_one_out, *options) for options in ways.values()]
    for name, row in zip(ways, (run.answer for run in runs), strict=True):
        print(
            f"{name}: {row.n_refit:.0f} rows in {row.n_fits:.0f} fits, "
            f"ELPD {row.elpd:.2f} (MCSE {row.elpd_mcse:.2f})"
        )
    ours, _, peer = (run.answer for run in runs)
    np.testing.assert_allclose(
        ours.elpd, peer.elpd, atol=4 * np.hypot(ours.elpd_mcse, peer.elpd_mcse)
    )
    report("Against a refit each", runs[0], runs[2])
    report("Against trying no moves", runs[0], runs[1])
