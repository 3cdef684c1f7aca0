"""LOO from 4,000 draws of 20,000 rows, against arviz.loo."""

import numpy as np
import xarray as xr
from harness import IS_SMALL, measure, report, timed


def draws():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 500 if IS_SMALL else 20_000))
    slope = rng.normal(0, 0.01, (4, 1000, 1))
    log_lik = slope * x - y
    log_lik **= 2
    log_lik += np.log(2 * np.pi)
    log_lik /= -2
    groups = {
        "posterior": {"slope": (("chain", "draw"), slope[..., 0])},
        "log_likelihood": {"y": (("chain", "draw", "row"), log_lik)},
        "observed_data": {"y": ("row", y)},
    }
    return xr.DataTree.from_dict({name: xr.Dataset(group) for name, group in groups.items()})


def ours():
    import arviz  # noqa: F401  Whoever holds draws has imported it, and so has the peer.

    import bayescv as bcv

    idata = draws()
    with timed():
        return bcv.compare({"m": idata}, cv=bcv.LOO()).table.elpd.item()


def peer():
    import arviz as az

    idata = draws()
    with timed():
        return az.loo(idata, pointwise=True, reff=1).elpd


if __name__ == "__main__":
    runs = measure(ours), measure(peer)
    np.testing.assert_allclose(runs[0].answer, runs[1].answer, atol=0.01)
    report("LOO from stored draws", *runs)
