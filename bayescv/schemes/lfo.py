"""Leave-future-out cross-validation (Bürkner, Gabry and Vehtari 2020)."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Integral

import numpy as np

from bayescv.data.dataset import Dataset, Fold
from bayescv.errors import InputError, while_fitting
from bayescv.models.protocol import BayesianModel, Model, Scored
from bayescv.results.outcome import PSIS, REFIT, Design
from bayescv.running.progress import progress_bar
from bayescv.schemes.base import Answer, Plan, Scheme, Study, bayesian_job
from bayescv.schemes.fitting import CANNOT_REFIT, bayesian_task, fit_folds
from bayescv.schemes.folds import layout_of
from bayescv.schemes.refitting import Repairs
from bayescv.schemes.scoring import Scorer, joint_scores, share_jointly
from bayescv.schemes.splits import check_fold_count
from bayescv.stats import psis
from bayescv.stats.heldout import Columns

CHEAPER = "TimeSeriesSplit(10) also forecasts forward, from 10 origins."


@dataclass(frozen=True)
class LFO(Scheme):
    """Forecast from every origin, training on the rows before it. Rows must be in time order.

    A Bayesian model is fitted at the first origin, carried forward by PSIS, and refitted whenever
    Pareto k grows too high. Estimators are fitted at every origin. With ``groups``, a step is one
    group, such as a day of a panel.

    Parameters
    ----------
    min_train : int
        The steps before the first origin, which are never scored.
    horizon : int, default 1
        The steps in each forecast. Its ELPD is their joint density and its squared error their
        mean, both recorded at its first row.
    k_threshold : float, optional
        Refit exactly when Pareto k is higher. By default noisy origins are refitted as well.
    """

    min_train: int
    horizon: int = 1
    _: KW_ONLY
    k_threshold: float | None = None

    def __post_init__(self) -> None:
        Repairs(k_threshold=self.k_threshold)
        if not all(isinstance(n, Integral) and n >= 1 for n in (self.min_train, self.horizon)):
            raise InputError("LFO's min_train and horizon must be positive integers.")

    def plan(self, data: Dataset, seed: int) -> Plan:
        """Lay out the origins."""
        return _LFOPlan(self, data)


def _step_bounds(scheme: LFO, data: Dataset) -> np.ndarray:
    """Give where each step starts among the rows in use, and where the last one ends."""
    labels = data.labels[data.positions[data.rows]]
    if data.is_timed:
        if not labels.is_monotonic_increasing:
            raise InputError("LFO needs the rows in time order. Sort them by their index.")
        if data.groups is None and not labels.is_unique and not data.by_trial:
            raise InputError(
                "Several rows share a time. Pass groups=index, to forecast them together."
            )
    if data.groups is None:
        if data.by_trial:
            raise InputError(
                "LFO forecasts whole rows. Use unit='row', or pass each row's time as groups."
            )
        return np.arange(len(data.rows) + 1)
    bounds = np.r_[0, np.flatnonzero(np.diff(data.groups[data.rows])) + 1, len(data.rows)]
    if len(bounds) - 1 != data.n_units or scheme.horizon > 1:
        raise InputError(
            "With groups, LFO takes each group as one time step. Their rows must be together and "
            "in time order, and the horizon must be 1."
        )
    return bounds


class _LFOPlan(Plan):
    looks_ahead = False

    def __init__(self, scheme: LFO, data: Dataset) -> None:
        self.data, self.repairs = data, Repairs(k_threshold=scheme.k_threshold)
        bounds, horizon = _step_bounds(scheme, data), scheme.horizon
        origins = range(scheme.min_train, len(bounds) - horizon)
        if not origins:
            raise InputError(
                f"LFO needs {scheme.min_train} + {horizon} {data.unit}s for its first forecast, "
                f"but there are {len(bounds) - 1}. Lower min_train or horizon."
            )
        check_fold_count(len(origins))
        self.folds = [
            Fold(data.rows[bounds[t] : bounds[t + horizon]], data.rows[: bounds[t]])
            for t in origins
        ]
        self.hardest = self.folds[:1]
        scored = data.rows[bounds[origins[0]] : bounds[origins[-1] + 1]]
        counts = np.zeros_like(data.trials)
        counts[scored] = data.trials[scored]
        step = "row" if data.groups is None else "group"
        self.design = Design(
            kind="lfo",
            description=f"leave-future-out cross-validation from {len(origins)} origins",
            task=f"the next {step}" if horizon == 1 else f"the next {horizon} rows, jointly",
            counts=counts,
            train_sizes=(int(bounds[origins[0]]), int(bounds[origins[-1]])),
            n_folds=len(origins),
            clusters=data.groups,
            overlap=horizon - 1,
            joint=horizon > 1,
            layout=layout_of(data, self.folds),
        )

    def _name_origin(self, number: int) -> str:
        return f"the forecast of {self.data.name_unit(self.folds[number].test)}"

    def run(self, name: str, models: Mapping[str, Model], study: Study) -> dict[str, Answer]:
        bayesian = {label: m for label, m in models.items() if isinstance(m, BayesianModel)}
        learners = {label: m for label, m in models.items() if label not in bayesian}
        title, joint = f"Scheme {name!r}", self.design.joint
        answers = fit_folds(
            learners, self.folds, study, title, self._name_origin, self.repairs, joint, CHEAPER
        )
        for label, model in bayesian.items():
            answers[label] = self._forward(label, model, study) if model.can_refit else CANNOT_REFIT
        return answers

    def _forward(self, label: str, model: BayesianModel, study: Study) -> Answer:
        counts, quiet = self.data.trials, study.quietly()
        wanted = study.wanted | ({"joint"} if self.design.joint else set())
        parts: list[tuple[Fold, Scored]] = []
        scorer, log_ratios = None, np.zeros(0)
        title = f"Forecasting {label!r}"
        with progress_bar(study.runner.progress, title, len(self.folds), slow=True) as bar:
            for number, fold in enumerate(self.folds):
                where = self._name_origin(number)
                first: Columns = {}
                if scorer is not None:
                    with while_fitting(label, where):
                        new = self.data.training_rows(fold)[
                            len(self.data.training_rows(parts[-1][0])) :
                        ]
                        log_ratios = log_ratios + scorer.log_lik(new, counts[new])
                        first = self._by_importance(scorer, log_ratios, fold)
                scored = Scored(first)
                if not first or first["flagged"].any() or first["noisy"].any():
                    fit = quiet.fits({label: model}, fold.weights(counts), where)[label]
                    args = (counts, fold, wanted, self.repairs, study.seed, None, fit)
                    job = bayesian_job(bayesian_task, label, model, where, *args)
                    (result,) = quiet.runner.run([job], title)
                    scored = _replacing(first, result[label])
                    scorer, log_ratios = Scorer(model, fit, wanted), np.zeros(fit.n_draws)
                parts.append((fold, scored))
                bar.update()
        return parts

    def _by_importance(self, scorer: Scorer, log_ratios: np.ndarray, fold: Fold) -> Columns:
        counts = self.data.trials[fold.test]
        log_weights, k = psis.smooth(log_ratios[None])
        columns = scorer.reweighted(fold.test, log_weights)
        shared = {"pareto_k": k}
        if self.design.joint:
            shared |= joint_scores(scorer.log_lik(fold.test, counts), log_weights)
        share_jointly(columns, shared, counts)
        del columns["lppd"]
        flagged = self.repairs.flagged(columns["pareto_k"], len(log_ratios))
        noisy = self.repairs.noisy(counts @ columns["influence"], len(log_ratios)) & ~flagged
        return columns | {"flagged": flagged, "noisy": noisy, "source": np.full(len(counts), PSIS)}


def _replacing(first: Columns, refit: Scored) -> Scored:
    """Give a refit's scores, with the record of the estimate that it replaces."""
    kept = {name: first[name] for name in first.keys() & {"pareto_k", "flagged", "noisy"}}
    kept |= {f"{name}_first": first[name] for name in first.keys() & {"elpd", "prediction"}}
    refit.columns |= kept | {"source": np.full(len(refit.columns["elpd"]), REFIT)}
    return refit
