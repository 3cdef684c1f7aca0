"""LOO of a PyMC regression on 200,000 rows, whose log-likelihood matrix alone is 6.4 GB."""

import numpy as np
from harness import IS_SMALL, measure, timed


def ours(n_rows):
    import pymc as pm

    import bayescv as bcv

    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 3))
    y = X @ [1, 0.5, 0] + rng.normal(size=n_rows)
    with pm.Model() as model:
        mean = pm.Normal("a", 0, 10) + X @ pm.Normal("b", 0, 10, shape=3)
        pm.Normal("y", mean, pm.HalfNormal("sigma", 5), observed=y)
    with timed():
        row = bcv.compare({"m": model}, cv=bcv.LOO()).table.iloc[0]
    # With this many rows the priors do not matter, so the closed form is the answer.
    exact = bcv.compare({"m": bcv.BayesianLinear(0.01)}, X, y, cv=bcv.LOO()).table.elpd.item()
    np.testing.assert_allclose(row.elpd, exact, atol=4 * row.elpd_mcse)


if __name__ == "__main__":
    runs, matrices = [], []
    for n_rows in (10_000, 60_000) if IS_SMALL else (20_000, 200_000):
        run, matrix = measure(ours, n_rows), n_rows * 4000 * 8 / 2**30
        print(f"{n_rows:,} rows: {run.seconds:.1f} s, {run.gibibytes:.2f} GiB, matrix {matrix:.2f}")
        runs.append(run)
        matrices.append(matrix)
    # The libraries take the same in both runs. Even a matrix of booleans would be an eighth.
    share = (runs[1].gibibytes - runs[0].gibibytes) / (matrices[1] - matrices[0])
    print(f"Peak memory grows by {share:.1%} of what the matrix does")
    assert share < 0.1
    assert IS_SMALL or runs[1].gibibytes < matrices[1] / 4
