"""Score rows from one fit, a cache-sized block at a time."""

from collections.abc import Callable, Iterable

import numpy as np

from bayescv.models.protocol import BayesianModel, Chains
from bayescv.running.cores import map_blocks
from bayescv.stats import psis
from bayescv.stats.draws import Need
from bayescv.stats.heldout import Columns, summarise
from bayescv.stats.patterns import distinct_rows
from bayescv.stats.waic import waic

BLOCK_ELEMENTS = 2**18
ONLY_LOG_LIK = frozenset({"log_lik"})


def concatenate(parts: Iterable[Columns]) -> Columns:
    """Join columns end to end, with NaN where a part lacks one."""
    parts = list(parts)
    sizes = [len(next(iter(part.values()))) for part in parts]
    examples = {name: values for part in parts for name, values in part.items()}
    return {
        name: np.concatenate(
            [
                part[name] if name in part else np.full((size, *example.shape[1:]), np.nan)
                for part, size in zip(parts, sizes, strict=True)
            ]
        )
        for name, example in examples.items()
    }


class Scorer:
    """Evaluates each distinct row once, and never holds more than a block of draws by rows."""

    def __init__(self, model: BayesianModel, fit: Chains, wanted: frozenset[str]) -> None:
        self.model, self.fit = model, fit
        self._evaluate = model.evaluator(fit)
        self._wanted = ONLY_LOG_LIK | {"mean"} | (wanted & {"cdf"})
        if "crps" in wanted and not model.response.n_classes:
            self._wanted |= {"replicates"}

    def _blocks(self, n_rows: int) -> list[slice]:
        size = max(4, BLOCK_ELEMENTS // self.fit.n_draws)
        return [slice(start, start + size) for start in range(0, n_rows, size)]

    def _map(
        self, rows: np.ndarray, wanted: frozenset[str], reduce: Callable[[Columns], Columns]
    ) -> Columns:
        first, places = distinct_rows(self.model.patterns[rows])
        distinct, response = rows[first], self.model.response

        def score(block: slice) -> Columns:
            return reduce(self._draws(distinct[block], wanted))

        columns = concatenate(map_blocks(score, self._blocks(len(distinct))))
        if "prediction" in columns:
            columns["prediction"] = response.to_target(columns["prediction"])
        if len(distinct) < len(rows):
            columns = {name: values[places] for name, values in columns.items()}
        if response.is_mass is not None:
            columns["is_mass"] = response.is_mass[rows].astype(float)
        return columns

    def _draws(self, rows: np.ndarray, wanted: frozenset[str]) -> Columns:
        names = {"mean": Need.MEAN, "cdf": Need.PIT, "replicates": Need.REPLICATES}
        needs = Need.DENSITY
        for name in wanted & names.keys():
            needs |= names[name]
        found = self._evaluate(rows, needs)
        draws = {k: v for k, v in vars(found).items() if isinstance(v, np.ndarray)}
        if found.simulated:
            draws["simulated"] = np.ones((len(rows), 1, 1))
        response = self.model.response
        if not (draws["log_lik"].max() < np.inf):
            broken = rows[~(draws["log_lik"].max(axis=1) < np.inf)]
            raise ValueError(
                f"its log-likelihood is NaN or +inf in some draws for row "
                f"{response.name_rows(broken)[0]}."
            )
        if (replicates := draws.pop("replicates", None)) is not None:
            draws["errors"] = replicates[:, 0] - response.values[rows, None]
        return draws

    def log_lik(self, rows: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Give the joint log-likelihood of some observations at each draw."""
        first, places = distinct_rows(self.model.patterns[rows])
        distinct, totals = rows[first], np.bincount(places, counts)

        def total(block: slice) -> np.ndarray:
            terms = self._draws(distinct[block], ONLY_LOG_LIK)["log_lik"]
            return (totals[block, None] * terms).sum(axis=0)

        return sum(map_blocks(total, self._blocks(len(distinct))), np.zeros(self.fit.n_draws))

    def unseen(self, rows: np.ndarray) -> Columns:
        """Score rows that the fit left out, with the Pareto k of each one's density draws."""

        def reduce(draws: Columns) -> Columns:
            return summarise(draws) | {"pareto_k": psis.smooth(draws["log_lik"])[1]}

        return self._map(rows, self._wanted, reduce)

    def reweighted(self, rows: np.ndarray, log_weights: np.ndarray | None) -> Columns:
        """Score rows under weights that they share."""
        return self._map(rows, self._wanted, lambda draws: summarise(draws, log_weights))

    def each_left_out(self, rows: np.ndarray) -> Columns:
        """Score each row by PSIS without that row."""

        def reduce(draws: Columns) -> Columns:
            log_weights, k = psis.smooth(-draws["log_lik"])
            return summarise(draws, log_weights) | {"pareto_k": k}

        return self._map(rows, self._wanted, reduce)

    def waic(self, rows: np.ndarray) -> Columns:
        """Give each row's WAIC."""
        return self._map(rows, ONLY_LOG_LIK, lambda draws: waic(draws["log_lik"]))


def share_jointly(columns: Columns, joint: Columns, counts: np.ndarray) -> None:
    """Give each trial an equal share of the values of a joint density."""
    for name, values in joint.items():
        share = values if name == "pareto_k" else values / counts.sum()
        columns[name] = np.repeat(share, len(counts), axis=0)


def joint_scores(log_lik: np.ndarray, log_weights: np.ndarray | None = None) -> Columns:
    """Score a joint log-likelihood of shape (draws,) as if it were one row."""
    return summarise({"log_lik": log_lik[None]}, log_weights)
