"""A repair that fails passes its units on. Only a plain fit's failure ends the call."""

from unittest import mock

import numpy as np
import pytest

import bayescv as bcv
from bayescv.estimation import evaluation
from bayescv.models.pymc.adapter import PyMCModel
from tests.support import (
    NUTS,
    assert_within_mcse,
    conjugate_covariance,
    conjugate_model,
    each_left_out,
    exact_scores,
    point,
    with_outlier,
)

X, Y = with_outlier()
Y[:3] += [9, -9, 6]
EXACT = exact_scores(conjugate_covariance(X), Y, each_left_out(20))[0]


def compared_with_failing_runs(fails):
    """Give the result, and the weightings whose runs were made to fail."""
    failed, sample = [], PyMCModel.sample

    def failing(model, weighting, seed):
        if fails(weighting):
            failed.append(weighting)
            raise FloatingPointError("overflow")
        return sample(model, weighting, seed)

    with mock.patch.object(PyMCModel, "sample", failing):
        return bcv.compare(
            {"m": conjugate_model(X, Y)}, cv=bcv.LOO(), n_jobs=1, sampler=NUTS
        ), failed


def test_the_units_of_a_repair_that_fails_go_on_to_the_next(monkeypatch):
    broken = mock.Mock(side_effect=np.linalg.LinAlgError)
    monkeypatch.setattr(evaluation, "REPAIRS", [broken, *evaluation.REPAIRS])
    result, failed = compared_with_failing_runs(lambda weighting: weighting.mixture is not None)
    assert broken.called
    assert failed
    assert not point(result).unrepaired.any()
    assert_within_mcse(point(result), EXACT)


def test_a_bridge_that_cannot_be_tempered_keeps_its_ends():
    result, failed = compared_with_failing_runs(
        lambda weighting: weighting.mixture is not None or (weighting.weights % 1).any()
    )
    assert any(weighting.mixture is None for weighting in failed)
    assert point(result).elpd_mcse[-1] > 0.08


def test_a_plain_refit_that_fails_is_an_error():
    with pytest.raises(bcv.FitError, match="overflow"):
        compared_with_failing_runs(
            lambda weighting: weighting.mixture is not None or weighting.weights.min() == 0
        )
