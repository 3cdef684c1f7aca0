"""The area under the ROC curve, and each row's influence on it."""

import numpy as np


def auc(
    is_positive: np.ndarray, scores: np.ndarray, masses: np.ndarray
) -> tuple[float, np.ndarray]:
    """Give the AUC, and influences whose spread gives the standard error of DeLong et al. (1988).

    A row's placement is the share of the other class that it is rightly ordered against, with ties
    as halves. Either class's placements average to the AUC.
    """
    _, ranks = np.unique(scores, return_inverse=True)
    positive, negative = (np.bincount(ranks, masses * side) for side in (is_positive, ~is_positive))
    if not (positive.any() and negative.any()):
        return np.nan, np.zeros(len(scores))
    below = (np.cumsum(negative) - negative / 2) / negative.sum()
    above = 1 - (np.cumsum(positive) - positive / 2) / positive.sum()
    area = float(positive @ below / positive.sum())
    placements = np.where(is_positive, below[ranks], above[ranks])
    shares = np.where(is_positive, positive.sum(), negative.sum()) / masses.sum()
    return area, (placements - area) / shares
