"""Leave-one-out for one Bayesian model: PSIS, then refits wherever it cannot be trusted."""

import numpy as np

from bayescv.data.dataset import Fold
from bayescv.errors import while_fitting
from bayescv.models.protocol import BayesianModel, Chains, Scored
from bayescv.results.outcome import PSIS, REFIT
from bayescv.schemes.base import Study, bayesian_job
from bayescv.schemes.fitting import bayesian_task
from bayescv.schemes.refitting import Repairs
from bayescv.schemes.scoring import Scorer, concatenate, joint_scores, share_jointly
from bayescv.stats import psis
from bayescv.stats.heldout import Columns
from bayescv.stats.patterns import distinct_rows

# When this share of units is flagged, a low k says little about the others.
MANY_FLAGGED = 0.2
AUDIT_BATCH = 10
# The audit ends once the bias left in the total is under this, or this many refits show none.
TOLERATED_BIAS = 0.5
CLEAN_RUN = 30

REPLACED = ("elpd", "influence", "prediction", "pit_low", "pit_high", "crps", "simulation_variance")
CHEAPER = "K-fold (cv=10) needs fewer, and LOO(max_refits=...) sets a cap."


class ImportanceLOO:
    """A unit is a group or, without groups, a set of identical rows, which share one estimate."""

    def __init__(
        self, label: str, model: BayesianModel, fit: Chains, study: Study, joint: bool
    ) -> None:
        self.label, self.model, self.fit, self.study = label, model, fit, study
        self.wanted = study.wanted | ({"joint"} if joint else set())
        data = study.data
        self.rows, self.trials = data.rows, data.trials[data.rows]
        self.grouped = data.groups is not None
        codes = model.patterns if data.groups is None else data.groups
        self.first, self.unit_of = distinct_rows(codes[self.rows])
        self.order = np.argsort(self.unit_of, kind="stable")
        self.bounds = np.r_[0, np.cumsum(np.bincount(self.unit_of))]
        with while_fitting(label, "the full fit"):
            self.scorer = Scorer(model, fit, self.wanted)
            columns = self._by_group() if self.grouped else self.scorer.each_left_out(self.rows)
        self.lppd = columns.pop("lppd")
        self.scored = Scored(columns | {"source": np.full(len(self.rows), PSIS)})
        self.scored.note(fit)
        self.refitted = np.zeros(len(self.first), dtype=bool)

    def _members(self, unit: int) -> np.ndarray:
        return self.order[self.bounds[unit] : self.bounds[unit + 1]]

    def _by_group(self) -> Columns:
        parts = []
        for members in map(self._members, range(len(self.first))):
            rows, counts = self.rows[members], self.trials[members]
            log_lik = self.scorer.log_lik(rows, counts)
            log_weights, k = psis.smooth(-log_lik[None])
            columns = self.scorer.reweighted(rows, log_weights)
            joint = joint_scores(log_lik, log_weights) if "joint" in self.wanted else {}
            share_jointly(columns, joint | {"pareto_k": k}, counts)
            parts.append(columns)
        unsorted = np.argsort(self.order)
        return {name: values[unsorted] for name, values in concatenate(parts).items()}

    def _totals(self, values: np.ndarray) -> np.ndarray:
        """Sum pointwise values over each unit's trials."""
        weighted = (values.T * self.trials).T
        return np.add.reduceat(weighted[self.order], self.bounds[:-1], axis=0)

    def _of_units(self, values: np.ndarray) -> np.ndarray:
        """Give the value of what is held out: a whole group, or one of the identical rows."""
        if self.grouped:
            return self._totals(values)
        return values if len(self.first) == len(values) else values[self.first]

    def repaired(self, repairs: Repairs) -> Scored:
        """Refit the units that need it, as far as `repairs` allows."""
        columns = self.scored.columns
        with np.errstate(invalid="ignore"):
            p_eff = self.lppd - columns["elpd"]
        k = columns["pareto_k"][self.first]
        flagged = repairs.flagged(k, self.fit.n_draws)
        noisy = (
            repairs.noisy(
                self._of_units(columns["influence"]), self.fit.n_draws, self._of_units(p_eff)
            )
            & ~flagged
        )
        suspect = self._suspects(flagged) & ~flagged & ~noisy

        budget = len(k) if repairs.max_refits is None else repairs.max_refits
        budget *= repairs.refit and self.model.can_refit
        worst_first = np.argsort(-k, kind="stable")
        self._refit(worst_first[(flagged | noisy)[worst_first]][:budget])
        cleared = repairs.k_threshold is None and self._audit(suspect, self._totals(p_eff), budget)

        marks = {
            "flagged": flagged,
            "unrepaired": flagged & ~self.refitted,
            "noisy": noisy & self.refitted,
            "audited": suspect & self.refitted,
            "unaudited": suspect & ~self.refitted & (not cleared),
        }
        columns |= {name: marked[self.unit_of] for name, marked in marks.items()}
        with np.errstate(invalid="ignore"):
            columns["p_eff"] = self.lppd - columns["elpd"]
        return self.scored

    def _suspects(self, flagged: np.ndarray) -> np.ndarray:
        """Mark the units on which PSIS may be biased although k is low."""
        sizes = 1 if self.grouped else self._totals(np.ones(len(self.rows)))
        if np.average(flagged, weights=sizes * np.ones(len(flagged))) >= MANY_FLAGGED:
            return np.ones(len(flagged), dtype=bool)
        units = np.full(len(self.model.patterns), -1)
        units[self.rows] = self.unit_of
        own = self.model.has_own_parameter(units)[self.rows]
        return (np.bincount(self.unit_of, own) > 0) & (sizes == 1)

    def _audit(self, suspect: np.ndarray, p_eff: np.ndarray, budget: int) -> bool:
        """Refit suspects, riskiest first, until the bias left is small. Tell whether it is."""
        risk = np.maximum(p_eff, 1e-6)
        queue = np.flatnonzero(suspect)[np.argsort(-risk[suspect], kind="stable")]
        columns, n_done = self.scored.columns, 0
        while n_done < len(queue):
            batch = queue[n_done : n_done + min(AUDIT_BATCH, budget - self.refitted.sum())]
            if not len(batch):
                return False
            self._refit(batch)
            n_done += len(batch)
            errors = self._totals(columns["elpd"] - columns["elpd_first"])[queue[:n_done]]
            # Bias grows with a unit's influence, so the audited units' rate bounds the others'.
            left = risk[queue[n_done:]].sum() / risk[queue[:n_done]].sum()
            noise = np.sqrt(np.square(errors).sum())
            if (abs(errors.sum()) + noise) * left < TOLERATED_BIAS and noise < TOLERATED_BIAS:
                return True
            if n_done >= CLEAN_RUN and abs(errors.sum()) < 2 * noise < 0.1 * np.sqrt(n_done):
                return True
        return True

    def _refit(self, units: np.ndarray) -> None:
        if not len(units):
            return
        columns, study = self.scored.columns, self.study
        for name in columns.keys() & {"elpd", "prediction"}:
            columns.setdefault(f"{name}_first", columns[name].copy())
        jobs = []
        for members in map(self._members, units):
            rows = self.rows[members]
            fold = Fold(rows) if self.grouped else Fold(rows[:1], taken=np.ones(1))
            held_out = fold.test_counts(study.data.trials)
            is_one_density = "joint" in self.wanted or held_out.sum() == 1
            including = self.scorer.log_lik(fold.test, held_out) if is_one_density else None
            args = (study.data.trials, fold, self.wanted, Repairs(), study.seed, including)
            where = f"the refit without {study.data.name_unit(rows)}"
            jobs.append(bayesian_job(bayesian_task, self.label, self.model, where, *args))
        results = study.runner.run(jobs, f"Refitting {self.label!r}", CHEAPER, slow=True)
        for members, result in zip(map(self._members, units), results, strict=True):
            refit = result[self.label]
            self.scored.absorb(refit)
            for name in columns.keys() & REPLACED:
                columns[name][members] = refit.columns.get(name, np.nan)
            columns["source"][members] = REFIT
        self.refitted[units] = True
