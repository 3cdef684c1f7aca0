"""Sample a posterior of many rows and few parameters from a normal proposal.

Such a posterior is nearly normal, and importance weights correct the rest. That takes one density
for each draw, where NUTS takes many gradients. The choice goes by size alone, so results repeat.
"""

from typing import TYPE_CHECKING

import numpy as np

from bayescv.models.bayesian.chains import Chains, Weighting
from bayescv.models.bayesian.exploring.landscape import Landscape, climb
from bayescv.models.bayesian.exploring.modes import survey
from bayescv.stats.mcmc.transport import Affine, Cloud, efficiency, resampled

if TYPE_CHECKING:
    from bayescv.models.bayesian.model import BayesianModel

MIN_ROWS, ROWS_PER_PARAMETER = 5000, 100
MIN_EFFICIENCY = 0.8
# The first guess at the posterior's width. It is so narrow that it measures the peak's curvature.
FIRST_WIDTH = 1e-5
N_CHECKED_DRAWS = 5


@np.errstate(all="ignore")
def laplace_chains(model: "BayesianModel", weighting: Weighting, seed: int) -> Chains | None:
    """Give draws of the exact posterior; None if the model does not suit, or a check fails."""
    settings, weights = model.traits.sampler, weighting.weights
    if not model.traits.can_move or model.landscape is None or model.conditioner is not None:
        return None
    if weighting.needs_nuts or weighting.careful or weighting.mixture or len(weights) < MIN_ROWS:
        return None
    assert settings is not None
    landscape, shape = model.landscape(weighting.training), (settings["chains"], settings["draws"])
    n_rows, size = len(np.unique(model.patterns[weights > 0])), len(landscape.start)
    n_draws = shape[0] * shape[1]
    if n_rows < max(MIN_ROWS, ROWS_PER_PARAMETER * size):
        return None

    surface, cloud = landscape.surface(weights), Cloud.standard_normal(n_draws, size, seed)
    peak = climb(surface, landscape.start, 1 / np.sqrt(n_rows))
    found = cloud.map_onto(surface, Affine(peak, FIRST_WIDTH * np.eye(size)))
    if found is None or np.exp(-found[1] / 2) < MIN_EFFICIENCY:
        return None
    log_ratios = cloud.log_ratios(surface, affine := found[0])
    if efficiency(log_ratios) < MIN_EFFICIENCY:
        return None
    picked = resampled(log_ratios, n_draws)
    points = affine(cloud.points[picked]).reshape(*shape, size)
    others = survey(landscape, weights, points, seed)
    if not (others.has_one_mode and _scores_alike(landscape, weights, points[0])):
        return None
    heights = (log_ratios + cloud.heights - affine.log_volume)[picked].reshape(shape)
    stats = {"lp": heights, "diverging": np.zeros(shape, dtype=bool)}
    draws = landscape.to_draws(points)
    return Chains(draws, n_draws, seed, stats=stats, survey=others, by_laplace=True)


def _scores_alike(landscape: Landscape, weights: np.ndarray, points: np.ndarray) -> bool:
    """Tell whether the terms that are scored are those of the density, up to constants."""
    points, kept = points[:: -(-len(points) // N_CHECKED_DRAWS)], weights > 0
    sampled = landscape.surface(2 * weights)(points)[0] - landscape.surface(weights)(points)[0]
    return bool(np.ptp(sampled - weights[kept] @ landscape.terms(points)[kept]) < 0.01)
