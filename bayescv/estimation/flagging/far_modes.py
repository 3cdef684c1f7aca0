"""Find the units whose scores turn on a mode that the fit's draws do not reach.

Outliers can hold each other up: without any one of them, the posterior jumps to another mode. The
importance weights stay even, since no draw is there. A held-out row's density can likewise come
from a mode that has next to no mass without that row.
"""

import numpy as np
from scipy.special import softmax

from bayescv.estimation.units import Units
from bayescv.models.bayesian.posterior import Posterior
from bayescv.stats.draws import Need

# The share of a unit's posterior that may lie out of reach.
MAX_UNREACHED = 0.01


@np.errstate(all="ignore")
def mode_changers(
    posterior: Posterior, units: Units, removes: bool, change: np.ndarray
) -> np.ndarray:
    """Mark each unit that gives mass to a far point of the survey, by leaving or by joining.

    `change` is what the units' training set adds to the trials of each of the model's rows.
    """
    survey = posterior.chains.survey
    if survey is None or survey.is_reached.all():
        return np.zeros(len(units), dtype=bool)

    def terms(part: Posterior) -> np.ndarray:
        return np.nan_to_num(part.evaluate_at(survey.points, Need.DENSITY).log_lik, nan=-np.inf)

    def is_out_of_reach(log_masses: np.ndarray) -> np.ndarray:
        return softmax(log_masses, axis=-1) @ ~survey.is_reached > MAX_UNREACHED

    log_masses = survey.log_masses
    if change.any():
        earlier = posterior.about_all(np.flatnonzero(change))
        log_masses = log_masses + (change[earlier.rows] * earlier.fit_weights) @ terms(earlier)
        if is_out_of_reach(log_masses):
            return np.ones(len(units), dtype=bool)
    elif survey.missed:
        # The fit itself is poor, and is reported as such. Units count only for what they add.
        log_masses = np.where(survey.is_reached, log_masses, np.minimum(log_masses, -10))
    changes = terms(posterior) * (-posterior.fit_weights[:, None] if removes else 1)
    return is_out_of_reach(log_masses + units.of_held_out(changes))
