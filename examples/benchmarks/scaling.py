"""Time and memory at one and at ten times the rows, the folds and the models."""

import numpy as np
from harness import measure, timed


def ours(kind, rows, folds, models):
    import bayescv as bcv

    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 5))
    y = X[:, 0] + rng.normal(size=rows)
    if kind == "estimators":
        candidates = bcv.family(bcv.BayesianLinear(), {"alpha": range(1, models + 1)})
    else:
        import pymc as pm

        def build(scale):
            with pm.Model() as model:
                mean = X @ pm.Normal("b", 0, scale, shape=5)
                pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=y)
            return model

        candidates = bcv.family(build, {"scale": range(1, models + 1)})
    with timed():
        return bcv.compare(candidates, X, y, cv=folds).table


if __name__ == "__main__":
    for kind, job in (
        ("estimators", {"rows": 20_000, "folds": 10, "models": 3}),
        ("PyMC", {"rows": 1000, "folds": 5, "models": 1}),
    ):
        # The first run fills the compile cache, which would otherwise flatter every ratio.
        measure(ours, kind, *(job | {"models": 10}).values())
        base = measure(ours, kind, *job.values())
        print(f"{kind}, {job}: {base.seconds:.2f} s, {base.gibibytes:.2f} GiB")
        for name in job:
            run = measure(ours, kind, *(job | {name: 10 * job[name]}).values())
            print(
                f"  10 times the {name}: {run.seconds / base.seconds:.1f} times the time, "
                f"{run.gibibytes / base.gibibytes:.1f} times the memory"
            )
