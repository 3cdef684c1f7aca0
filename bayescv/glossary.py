"""What each finding's code means. The manual's page of findings says the same."""

from bayescv.errors import InputError

MEANINGS = {
    "high_pareto_k": (
        "Pareto k shows that importance sampling (PSIS) is unreliable for these rows. An infinite "
        "k can mean that, without the row, the posterior moves to where no draw has been. If the "
        "rows were repaired, the scores are sound. They are influential, so look at them."
    ),
    "unrepaired": (
        "Flagged rows were not repaired, and likely score too well. Allow refits, or raise "
        "max_fits. For stored draws, pass Bayes(model, idata) or a refit function."
    ),
    "unaudited": (
        "PSIS may be biased on rows with a low k, and no repairs checked that. Use the default "
        "LOO(), with a model that can be refitted."
    ),
    "noisy_refit": (
        "A refitted density has a Monte Carlo error over 0.25. Take more draws, or let a refit "
        "function take fractional weights."
    ),
    "waic_unreliable": (
        "A row's WAIC penalty, the posterior variance of its log-likelihood, exceeds 0.4. Go by "
        "another scheme."
    ),
    "poor_fit": (
        "R-hat, effective sample size, divergences or a missed mode show a poor fit, which no "
        "retry mended. Take more draws, raise target_accept, or reparameterise."
    ),
    "zero_density": (
        "A model gave zero probability to what happened. Widen its support, calibrate it, or "
        "go by another metric."
    ),
    "mixed_measures": (
        "Some models give probabilities and others densities, or one Select or search chose both "
        "kinds. Compare those by MSE, where they have one."
    ),
    "lagged_response": (
        "A predictor is made from earlier values of y, and a scheme trains on later rows. Use LFO."
    ),
    "time_order": (
        "Rows are indexed by time, and a scheme trains on later ones; or a split cuts through the "
        "rows of one time. Use LFO or TimeSeriesSplit. If time does not matter, reset the index."
    ),
    "one_step_ahead": (
        "Some models predict a test row from the test rows before it, and others cannot. Use LFO "
        "on single rows."
    ),
    "dominant_output": (
        "One output makes up nearly all of the pooled MSE, because of its units. Read "
        "result.by_output(), or put the outputs on one scale."
    ),
    "noisy_rows": (
        "These rows passed k, but were repaired for their Monte Carlo error or influence."
    ),
    "audit": ("These rows had a low k, and were repaired to check for bias."),
    "misspecified": (
        "Several k are high, and p_eff is well above the number of parameters. Look for outliers "
        "or overdispersion."
    ),
    "flexible": (
        "Several k are high because the model has many parameters for its units. That does not "
        "make it wrong."
    ),
    "retried_fit": ("Some fits sampled poorly or missed a mode at first, and passed on a retry."),
    "laplace": (
        "The model has many rows and few parameters, so its draws came from a normal proposal that "
        "was weighted to the exact posterior. Pass sampler={'method': 'nuts'} to use NUTS."
    ),
    "moves_failed": (
        "A sampler run disagreed with draws that were moved to its posterior, so all the model's "
        "scores come from sampler runs. They are sound, but took longer."
    ),
    "not_computed": ("This model has no score under this scheme. The message says why."),
    "no_density": (
        "The model has no ELPD, and the message says why. Wrap a regressor in WithNoise, or a "
        "classifier in CalibratedClassifierCV."
    ),
    "no_mean": ("The model has no MSE. The message says why. Compare it by ELPD."),
    "no_score": (
        "The model lacks a metric that you asked for, such as AUC without probabilities, or a "
        "scorer failed on its predictions."
    ),
    "ranks_by_fold": (
        "A metric that ranks rows needs folds that hold every class. It comes from folds of its "
        "own, skips some folds, or is missing."
    ),
    "unseen_level": (
        "A level of a fixed effect occurs only in held-out rows, so the fit knows nothing of it. "
        "Merge rare levels, or use varying effects."
    ),
    "simulated_mean": (
        "The predictive means were simulated, which adds to the MSE. More draws shrink the excess."
    ),
    "labels_only": (
        "This classifier gives no probabilities, while others do. Compare them by error_rate, "
        "which was added."
    ),
    "classes_as_numbers": (
        "With response='numbers', a classifier predicts its expected label, and its MSE is not the "
        "Brier score."
    ),
    "unknown_measure": (
        "Stored draws, a potential or a custom likelihood do not show whether they give "
        "probabilities or densities. Check that all models are of one kind."
    ),
    "unchecked_density": (
        "A custom logp or a potential could not be checked to integrate to 1, so its ELPD is not "
        "ranked. If it has all its constants and no weights, pass Bayes(..., normalised=True)."
    ),
    "missing_response": ("These rows have no response, and are not scored."),
    "zero_weight": ("These rows have a weight of 0, and are in no fit and no score."),
    "shared_rows": (
        "The models have different rows, and are compared on these, which all of them have."
    ),
    "potential_as_prior": ("The model's potentials were kept in every fit as priors."),
    "untested_rows": ("No split tests these rows, so they are in no total."),
    "small_sample": (
        "Models are compared on fewer than 100 independent units, so standard errors are rough."
    ),
    "selection_bias": (
        "The best of many models has an optimistic score. result.optimism() estimates by how "
        "much. Score a Select for an honest one."
    ),
    "miscalibrated": (
        "The recommended model's held-out intervals or probabilities do not match what happened. "
        "See result.plot.calibration(). Try another likelihood, or CalibratedClassifierCV for a "
        "classifier."
    ),
    "no_skill": (
        "The recommended model predicts no better than the mean or the base rate. Look for better"
        " features or more rows before you use its predictions."
    ),
    "grid_edge": (
        "The recommended model is at the end of its family's grid, and the score is still "
        "improving there. Extend the grid."
    ),
    "monte_carlo_error": (
        "The gap between the best two models is within twice its Monte Carlo error, so another "
        "seed could reverse it. Take more draws."
    ),
}


def explain(code: str) -> str:
    """Say what a kind of finding means, and what to do about it.

    Parameters
    ----------
    code : str
        The `code` of a `Finding`, such as ``"high_pareto_k"``.

    Returns
    -------
    str
    """
    if code not in MEANINGS:
        raise InputError(f"No finding has the code {code!r}. Choose from {', '.join(MEANINGS)}.")
    return MEANINGS[code]
