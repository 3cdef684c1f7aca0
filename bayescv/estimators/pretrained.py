"""Estimators and steps that keep what they learned before the comparison."""

from typing import Any

from sklearn.frozen import FrozenEstimator

from bayescv.errors import InputError
from bayescv.models.composite.walk import is_estimator, walk


class Pretrained(FrozenEstimator):
    """A fitted estimator or step that has seen none of the rows being scored.

    It is never refitted, as with scikit-learn's ``FrozenEstimator``. That one is refused, since
    its scores would be in-sample if it was trained on these rows. Using this class vouches that it
    was not.

    It takes one estimator, fitted on other rows, and on other groups if there are groups.
    """


def check_not_trained(given: Any, cloned: Any) -> None:
    """Refuse parts that a clone has not made to forget, unless the user vouches for them."""
    originals = [part.estimator for part in walk(given)]
    for part in (found.estimator for found in walk(cloned)):
        if isinstance(part, Pretrained):
            continue
        # A step may also be a fitted estimator's method, as in FunctionTransformer(pca.transform).
        owners = [getattr(v, "__self__", None) for v in part.get_params(deep=False).values()]
        if any(part is one for one in originals) or any(map(_has_learned, owners)):
            raise InputError(
                f"its {type(part).__name__} is never refitted, so it may have seen the rows that "
                "it is scored on. Pass it unfitted. If it was trained on other rows, say so by "
                "passing the fitted estimator as bayescv.Pretrained(estimator)."
            )


def _has_learned(owner: Any) -> bool:
    return is_estimator(owner) and any(name.endswith("_") for name in vars(owner))
