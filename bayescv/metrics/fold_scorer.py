"""A scikit-learn scorer as a metric of each fold, with influences by the jackknife."""

import inspect
import warnings
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import sklearn
from sklearn import metrics

from bayescv.data.dataset import Dataset
from bayescv.data.response_kind import MULTILABEL, ResponseKind
from bayescv.errors import InputError
from bayescv.metrics.base import NoScore, Scale, Tests
from bayescv.metrics.classes import chances_of, with_decisions
from bayescv.metrics.folds import FoldMetric, fold_shares, margins_of
from bayescv.stats.patterns import row_patterns
from bayescv.stats.pointwise import Pointwise
from bayescv.stats.uncertainty import jackknife

PREDICT, CHANCES, MARGINS = "predict", "predict_proba", "decision_function"
# What is known of other functions. Of the rest, the most cautious is assumed.
TRAITS: dict[Any, dict[str, Any]] = {
    metrics.root_mean_squared_error: {"power": 1},
    metrics.root_mean_squared_log_error: {"power": 1},
    metrics.balanced_accuracy_score: {"counts_rows": True},
    metrics.top_k_accuracy_score: {"counts_rows": True},
    metrics.max_error: {"is_smooth": False},
    metrics.median_absolute_error: {"is_smooth": False},
    metrics.roc_auc_score: {"chance": 0.5},
}
# These read probabilities or margins, and judge each row apart from the others.
ROW_BY_ROW = (
    metrics.brier_score_loss,
    metrics.d2_brier_score,
    metrics.d2_log_loss_score,
    metrics.hinge_loss,
    metrics.log_loss,
    metrics.top_k_accuracy_score,
)
# These take the greater label for the positive class, and have no option for another.
OF_LAST_CLASS = [
    metrics.get_scorer(name)._score_func
    for name in ("positive_likelihood_ratio", "neg_negative_likelihood_ratio")
]
N_NUDGED = 30
# With more distinct rows of two classes in a fold, those with like predictions share an influence.
MAX_KINDS, N_BINS = 200, 25
# Other rows are left out in blocks, if one by one would take more calls or read more rows.
MAX_CALLS, MAX_READ, MIN_BLOCKS = 500, 4_000_000, 50


@dataclass(frozen=True)
class FoldScorer(FoldMetric):
    """The parts of a scorer: ``sign * function(y, answers, **options)``, from one of `methods`."""

    function: Any
    sign: int
    options: dict[str, Any]
    methods: tuple[str, ...]
    name: str
    takes_weights: bool

    def __post_init__(self) -> None:
        scale = Scale(higher_is_better=True, is_pooled=True, is_blind=True)
        object.__setattr__(self, "scale", replace(scale, **TRAITS.get(self.function, {})))
        is_by_row = self.methods == (PREDICT,) or self.function in ROW_BY_ROW
        object.__setattr__(self, "ranks_rows", not is_by_row)

    def check(self, data: Dataset) -> None:
        """Refuse unless a good classifier or a good regressor would get a score."""
        masses = data.weighted(data.trials[data.rows], data.rows)
        if not (self.takes_weights or self.function is metrics.max_error or (masses == 1).all()):
            raise InputError(
                f"{self.name} takes no sample_weight, so it cannot score weights or counts of "
                "trials. Use a scorer that does."
            )
        reasons = []
        for values in _stand_ins(data, share=0.5):
            try:
                self._scoring(values, data, data.rows)(masses)
            except NoScore as error:
                reasons.append(str(error))
            else:
                return
        hint = " If y holds classes, pass response='classes'." * (data.kind.holds is None)
        raise InputError(f"{self.name} cannot score this response. {reasons[0]}{hint}")

    def scale_on(self, data: Dataset) -> Scale:
        """Find the score of predictions without error. It is 0 for a total, or if there is none."""
        masses = data.weighted(data.trials[data.rows], data.rows)
        good, perfect = (_stand_ins(data, share)[0] for share in (0.5, 1 - 1e-12))
        score = _quietly(self._scoring(perfect, data, data.rows), masses)
        is_known = np.isfinite(score) and not self._grows(good, data, data.rows, masses)
        is_smooth = self.scale.is_smooth and not self._rests_on_few_rows(good, data, masses)
        perfection = round(score, 6) if is_known else 0.0
        return replace(self.scale, perfect=perfection, is_smooth=is_smooth)

    def _rests_on_few_rows(self, values: Pointwise, data: Dataset, masses: np.ndarray) -> bool:
        """Tell a quantile or a maximum: a nudge of all rows moves it, but few single ones do."""
        if data.kind.classes is not None or data.kind.holds == MULTILABEL:
            return False
        prediction = values.filled("prediction")
        # This keeps the rows' order, so a score of ranks does not move at all.
        nudges = 1e-4 * (prediction - prediction.mean(axis=0))

        def nudged(rows: Any) -> float:
            moved = prediction.copy()
            moved[rows] += nudges[rows]
            scoring = self._scoring(replace(values, prediction=moved), data, data.rows)
            return _quietly(scoring, masses)

        score, rows = nudged([]), np.random.default_rng(0).permutation(len(nudges))[:N_NUDGED]
        moving = (row for row in rows if nudged(row) != score)
        # A median rests on two rows.
        return nudged(slice(None)) != score and len(list(islice(moving, 3))) < 3

    def score_tests(self, values: Pointwise, data: Dataset, tests: Tests) -> np.ndarray | None:
        """Score each fold, and find the influences by the cheapest jackknife that holds."""
        return self._scored(values, data, tests, with_errors=True)

    def score_without_errors(
        self, values: Pointwise, data: Dataset, tests: Tests
    ) -> np.ndarray | None:
        """Score each fold, with no jackknife."""
        return self._scored(values, data, tests, with_errors=False)

    def traces_units(self, values: Pointwise, data: Dataset, tests: Tests) -> bool:
        """Tell whether the jackknife leaves out one unit at a time."""
        is_of_labels, folds = self._reads_labels(values, data), self.scored_folds(data, tests)
        kinds = [_kinds_of_row(values.take(at), data, tests.rows[at], is_of_labels) for at in folds]
        if is_of_labels or tests.units is None or _are_few(kinds, data):
            return True
        return bool(_blocks(tests, len(folds)).max() + 1 == len(np.unique(tests.units)))

    def _scored(
        self, values: Pointwise, data: Dataset, tests: Tests, with_errors: bool
    ) -> np.ndarray | None:
        if values.prediction is None or np.isnan(values.prediction).any():
            return None
        rows, masses = tests.rows, data.weighted(tests.trials, tests.rows)
        folds = self.scored_folds(data, tests)
        scorings = [self._scoring(values.take(at), data, rows[at]) for at in folds]
        scores = [scoring(masses[at]) for scoring, at in zip(scorings, folds, strict=True)]
        # A total over a fold's rows has their weights in it already.
        is_total = self._grows(values, data, rows, masses)
        average = partial(self.averaged, data, tests, folds, scores, by_weight=not is_total)
        if (found := average([np.zeros(len(at)) for at in folds])) is None or not with_errors:
            return found
        is_of_labels = self._reads_labels(values, data)
        kinds = [_kinds_of_row(values.take(at), data, rows[at], is_of_labels) for at in folds]
        if is_of_labels and not is_total:
            # One fold may hold few of a class, so these come from all folds at once.
            found[:, 1] = self.of_fold(values, data, rows, tests.trials)[1]
        elif tests.units is None or _are_few(kinds, data):
            each = (self.of_fold(values.take(at), data, rows[at], tests.trials[at]) for at in folds)
            return average([influence for _, influence in each])
        else:
            shares = fold_shares(data, masses, folds, by_weight=not is_total)
            mean = partial(_mean_over_folds, scorings, folds, scores, shares, masses)
            found[:, 1] += jackknife.by_block(mean, masses, _blocks(tests, len(folds)), rows)
        return found

    def of_fold(
        self, values: Pointwise, data: Dataset, rows: np.ndarray, trials: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Leave out one trial of each kind of row."""
        scoring, masses = self._scoring(values, data, rows), data.weighted(trials, rows)
        kinds = _kinds_of_row(values, data, rows, self._reads_labels(values, data))
        return scoring(masses), jackknife.by_kind(partial(_quietly, scoring), masses, trials, kinds)

    def _reads_labels(self, values: Pointwise, data: Dataset) -> bool:
        return self.methods == (PREDICT,) and data.codes is not None and values.decision is not None

    def _grows(self, values: Pointwise, data: Dataset, rows: np.ndarray, masses: Any) -> bool:
        """Tell a total from an average, by scoring each row twice."""
        twice = np.tile(np.arange(len(rows)), 2)
        single = _quietly(self._scoring(values, data, rows), masses)
        double = _quietly(self._scoring(values.take(twice), data, rows[twice]), masses[twice])
        return abs(double - 2 * single) <= abs(double - single)

    def _scoring(self, values: Pointwise, data: Dataset, rows: np.ndarray) -> jackknife.Statistic:
        """Give the score as a function of what each row counts for. It raises `NoScore`."""
        options, event = self._options(data.kind)
        answers = self._answers(values, data, event)
        y = data.y[rows] * 1 if data.y.dtype == bool else data.y[rows]
        varies = np.ptp(data.target[rows], axis=0) > 0

        def score(masses: np.ndarray) -> float:
            kept = masses > 0
            if answers is None:
                raise NoScore(f"It needs a classifier's {' or '.join(self.methods)}.")
            if self.ranks_rows and not np.ptp(data.target[rows[kept]], axis=0)[varies].all():
                return np.nan
            is_weighted = self.takes_weights and (masses[kept] != 1).any()
            weights = {"sample_weight": masses[kept]} if is_weighted else {}
            try:
                with warnings.catch_warnings(action="ignore"):
                    found = float(self.function(y[kept], answers[kept], **options, **weights))
            except Exception as error:
                raise NoScore(f"{type(error).__name__}: {error}") from error
            if np.isnan(found):
                raise NoScore("It is undefined on some fold, such as one with too few rows.")
            return self.sign * found

        return score

    def _options(self, kind: ResponseKind) -> tuple[dict[str, Any], int]:
        """Fill in the labels and the positive class. Also give the place of that class."""
        options, parameters = dict(self.options), inspect.signature(self.function).parameters
        if kind.classes is None:
            return options, -1
        labels = kind.classes.tolist()
        if "labels" in parameters and self.function in ROW_BY_ROW:
            # A fold may lack a class.
            options.setdefault("labels", kind.classes)
        default = parameters["pos_label"].default if "pos_label" in parameters else None
        positive = options.get("pos_label", default)
        is_unnamed = "pos_label" not in options and default == 1
        is_of_last = self.function in OF_LAST_CLASS
        if len(labels) == 2 and options.get("average", "binary") == "binary":
            if (is_unnamed and kind.event is None) or (is_of_last and kind.event != 1):
                raise InputError(
                    f"{self.name} is about one class, which could be {labels[0]!r} or "
                    f"{labels[1]!r}. Pass y == {labels[0]!r}, say, or a scorer from "
                    "make_scorer(..., pos_label=...)."
                )
            if is_unnamed and kind.event is not None:
                positive = options["pos_label"] = labels[kind.event]
        if "pos_label" in parameters and positive is None and self.methods != (PREDICT,):
            options["pos_label"] = labels[-1] if len(labels) == 2 else None
        return options, labels.index(positive) if positive in labels else -1

    def _answers(self, values: Pointwise, data: Dataset, event: int) -> np.ndarray | None:
        """Give what the first of the scorer's methods that the model has would have returned."""
        chances, margins = chances_of(values, data), margins_of(values)
        is_first_of_two = event == 0 and not data.kind.has_indicators
        for method in self.methods:
            if method == PREDICT and values.decision is not None:
                return labels_of(values, data.kind)
            if method == PREDICT:
                return _flat(values.filled("prediction"))
            if method == CHANCES and chances is not None:
                return _flat(1 - chances if is_first_of_two else chances)
            if method == MARGINS and margins is not None:
                return _flat(-margins if is_first_of_two else margins)
        return None


def _quietly(scoring: jackknife.Statistic, masses: np.ndarray) -> float:
    """Score rows that are no real fold, and so may have no score."""
    try:
        with sklearn.config_context(skip_parameter_validation=True):
            return scoring(masses)
    except NoScore:
        return np.nan


def _mean_over_folds(
    scorings: list[jackknife.Statistic],
    folds: list[np.ndarray],
    scores: list[float],
    shares: np.ndarray,
    whole: np.ndarray,
    masses: np.ndarray,
) -> float:
    """Score again the folds that have lost some of their `whole` masses, if they still can be."""
    found = np.array(scores)
    for number, at in enumerate(folds):
        if masses[at].any() and (masses[at] != whole[at]).any():
            found[number] = _quietly(scorings[number], masses[at])
    return shares @ np.where(np.isnan(found), scores, found)


def _blocks(tests: Tests, n_folds: int) -> np.ndarray:
    """Deal the units into blocks at random, in the same way for every model."""
    assert tests.units is not None
    _, first, places = np.unique(tests.units, return_index=True, return_inverse=True)
    # Without repeats, a block can lie in one fold, and then takes one call.
    n_calls = 1 if len(np.unique(tests.rows)) == len(tests.rows) else n_folds
    most = min(MAX_CALLS, MAX_READ * n_folds // len(places)) // n_calls
    n_blocks = min(max(most, MIN_BLOCKS), len(first))
    folds = np.zeros(len(first)) if tests.folds is None else tests.folds[first]
    order = np.lexsort((np.random.default_rng(0).random(len(first)), folds))
    return (np.argsort(order) * n_blocks // len(first))[places]


def _are_few(kinds: list[np.ndarray], data: Dataset) -> bool:
    """Tell whether each kind of row can be left out in turn, as the bins of two classes can."""
    return sum(codes.max() + 1 for codes in kinds) <= MAX_CALLS or _is_binary(data.target)


def _is_binary(target: np.ndarray) -> bool:
    return target.shape[1] == 1 and len(np.unique(target)) == 2


def _kinds_of_row(
    values: Pointwise, data: Dataset, rows: np.ndarray, reads_labels: bool
) -> np.ndarray:
    """Give equal codes to rows that have the same influence, or nearly so."""
    target, margins = data.target[rows], margins_of(values)
    if reads_labels:
        return row_patterns([target, values.filled("decision")], len(rows))
    ordering = values.filled("prediction") if margins is None else margins
    kinds = row_patterns([target, values.filled("prediction"), ordering], len(rows))
    if kinds.max() < MAX_KINDS or not _is_binary(target):
        return kinds
    levels = np.linspace(0, 1, N_BINS + 1)
    edges = [np.quantile(ordering[target == value], levels) for value in np.unique(target)]
    return row_patterns([target, np.searchsorted(np.unique(edges), ordering)], len(rows))


def _stand_ins(data: Dataset, share: float) -> list[Pointwise]:
    """Give a classifier and a regressor, as far as y allows, that go a share of the way to y."""
    target = data.target[data.rows]
    regressor = Pointwise(prediction=share * target + (1 - share) * target.mean(axis=0))
    if data.kind.holds == MULTILABEL:
        classifier = replace(regressor, decision=target)
    elif data.kind.classes is not None:
        classifier = with_decisions(regressor, data)
    else:
        return [regressor]
    classifier = replace(classifier, margin=regressor.filled("prediction") - 0.5)
    return [classifier] if data.kind.has_indicators else [classifier, regressor]


def labels_of(values: Pointwise, kind: ResponseKind) -> np.ndarray:
    """Give the labels that a classifier chose."""
    codes = values.filled("decision").astype(int)
    return codes if kind.classes is None else kind.classes[codes]


def _flat(columns: np.ndarray) -> np.ndarray:
    return columns[:, 0] if columns.shape[1] == 1 else columns
