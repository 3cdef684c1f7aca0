"""Score the rows of little influence from fewer draws, where there are very many rows."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from bayescv.models.bayesian.chains import Chains
from bayescv.models.bayesian.posterior import Posterior
from bayescv.stats.draws import Need
from bayescv.stats.mcmc.montecarlo import standard_error
from bayescv.stats.pointwise import Pointwise

# The error of a total is then about the root of 2 over the second of these.
MIN_DRAWS, DRAWS_PER_PARAMETER = 480, 40
# A row gets all the draws if the few leave it with a larger error or Pareto k.
MAX_MCSE, MAX_K = 0.02, 0.5


def thinned(chains: Chains) -> Chains:
    """Keep evenly spaced draws, which fall in the same batches as all of them do."""
    wanted = max(MIN_DRAWS, DRAWS_PER_PARAMETER * chains.draws.shape[-1])
    draws = chains.draws[:, :: max(1, chains.n_draws // wanted)]
    return Chains(draws, draws.shape[0] * draws.shape[1], chains.seed, survey=chains.survey)


class ThinnedPosterior(Posterior):
    """For draws from a Laplace proposal, which are nearly independent."""

    def each_left_out(self, needs: Need) -> Pointwise:
        """Score each row by PSIS, from as many draws as it needs."""
        return self._by_need(partial(Posterior.each_left_out, needs=needs))

    def waic(self) -> Pointwise:
        """Give each row's WAIC likewise."""
        return self._by_need(Posterior.waic)

    def unseen(self, trials: np.ndarray, needs: Need, joint: bool) -> Pointwise:
        """Score rows that the fit left out likewise, unless they have one density together."""
        if joint:
            return super().unseen(trials, needs, joint)
        return self._by_need(partial(Posterior.unseen, trials=trials, needs=needs, joint=False))

    @cached_property
    def _few(self) -> Posterior:
        return self.of_chains(thinned(self.chains))

    def _by_need(self, score: Callable[[Posterior], Pointwise]) -> Pointwise:
        values = score(self._few.about_all(self.rows))
        is_rough = ~(standard_error(values.filled("influence")) < MAX_MCSE)
        if len(needy := np.flatnonzero(is_rough | (values.filled("pareto_k") > MAX_K))):
            for name, better in score(self.about(needy)).items():
                getattr(values, name)[needy] = better
        return values
