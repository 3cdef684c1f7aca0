import numpy as np
import pytest
from matplotlib import pyplot
from scipy import special
from sklearn.linear_model import LogisticRegression

import bayescv as bcv
from bayescv.models.protocol import ClosedForm, Model
from bayescv.stats.pointwise import Pointwise
from tests.showcase import NASTY, X, Y, showcase
from tests.support import conjugate_draws, point, regression

pytestmark = pytest.mark.filterwarnings("ignore:Glyph")


@pytest.fixture(autouse=True)
def drawn_and_closed():
    yield
    for number in pyplot.get_fignums():
        pyplot.figure(number).canvas.draw()
    pyplot.close("all")


class ArmRates(Model, ClosedForm):
    """Each arm's share of successes, with its exact leave-one-out form."""

    is_classifier = has_density = True
    fit = predict = None

    def leave_one_out(self, data, needs):
        arm, y = data.X[:, 0], data.target[:, 0]
        chance = (np.bincount(arm, y)[arm] - y) / (np.bincount(arm)[arm] - 1)
        elpd = np.log(np.where(y, chance, 1 - chance))
        return Pointwise(elpd=elpd, prediction=chance[:, None]), np.ones(len(y), dtype=bool)


def named(ax, label):
    return next(artist for artist in (*ax.lines, *ax.collections) if artist.get_label() == label)


def test_differences():
    ax = pyplot.subplots()[1]
    assert showcase().plot.differences("loo", "mse", ax) is ax
    gaps = showcase().differences("loo", "mse")
    np.testing.assert_allclose(named(ax, "difference").get_xdata(), gaps["diff"])
    np.testing.assert_allclose(
        np.array(named(ax, "95% interval").get_segments())[..., 0], gaps[["low", "high"]]
    )
    assert len(showcase().plot.differences()) == 2


def test_curve():
    curve = showcase().curve("_linear", "loo").sort_index()
    mse, elpd = showcase().plot.curve("_linear", "loo")
    np.testing.assert_allclose(named(mse, "held out ± 1 SE").get_xydata(), curve.mse.reset_index())
    np.testing.assert_allclose(named(mse, "training").get_ydata(), curve.train_mse)
    assert (
        mse.collections[0].get_paths()[0].vertices[:, 1].max() == (curve.mse + curve.mse_se).max()
    )
    assert named(elpd, "best").get_xydata().tolist() == [[curve.elpd.idxmax(), curve.elpd.max()]]
    chosen = showcase().select("loo", family="_linear")
    assert f"alpha={named(mse, 'one-SE choice').get_xdata()[0]}]" in chosen


def test_heatmap():
    table = showcase().curve("knn", "kfold").mse.unstack().loc[[9, 5, 2], ["uniform", "distance"]]
    np.testing.assert_allclose(
        showcase().plot.heatmap("knn", "kfold").images[0].get_array(), table.T
    )


def test_pareto_k():
    ax, values = showcase().plot.pareto_k(), point(showcase(), NASTY, "loo")
    rows = np.flatnonzero(values.source == "refit")
    np.testing.assert_allclose(
        named(ax, "refitted").get_offsets(), np.c_[rows, values.pareto_k[rows]]
    )
    assert r"<i>39\$" in [text.get_text() for text in ax.texts]


def test_the_legend_of_pareto_k_names_only_what_is_drawn():
    def legend(threshold):
        model = conjugate_draws(*regression(10, 2), n_draws=400)
        ax = bcv.compare({"m": model}, cv=bcv.LOO(k_threshold=threshold)).plot.pareto_k()
        return {text.get_text() for text in ax.get_legend().get_texts()}

    assert legend(-9) == {"unrepaired", "k = -9"}
    assert legend(9) == {"kept", "k = 9"}


def test_contrast_by_row_covariate_and_segment():
    pair = {"model": NASTY, "reference": "nested", "cv": "loo"}
    gaps = (
        point(showcase(), NASTY, "loo").squared_error
        - point(showcase(), "nested", "loo").squared_error
    ).values
    for by, x in ((None, np.arange(40)), ("x", X.x)):
        drawn = showcase().plot.contrast(by=by, **pair).collections[0].get_offsets()
        np.testing.assert_allclose(drawn, np.c_[x, gaps])
    means = showcase().plot.contrast(by="side", **pair).containers[0][0].get_xdata()
    np.testing.assert_allclose(means.astype(float), [gaps[::2].mean(), gaps[1::2].mean()])


def test_predictions_pit_folds_and_selection():
    result, values = showcase(), point(showcase(), NASTY, "loo")
    drawn = result.plot.predictions(NASTY, "loo").collections[0].get_offsets()
    np.testing.assert_allclose(drawn, np.c_[Y, values.prediction])
    pit = result.plot.calibration([NASTY, "_linear[alpha=1]"], "loo")
    assert pit.lines[1].get_ydata()[30] == pytest.approx((values.pit <= 0.3).mean() - 0.3)
    assert pit.get_legend().get_texts()[1].get_text().startswith("_linear[alpha=1] (p ")
    assert ((result.plot.folds().images[0].get_array() == 2).sum(axis=0) == 2).all()
    bars = result.plot.selection("nested", "kfold").patches
    assert [bar.get_width() for bar in bars] == result.choice_shares("nested", "kfold").tolist()


def test_reliability_of_a_true_model_lies_on_the_diagonal():
    X = regression(20_000)[0]
    y = np.random.default_rng(1).random(20_000) < special.expit(X[:, 0])
    ax = bcv.compare({"m": LogisticRegression()}, X, y, cv=3).plot.calibration()
    chance, share = ax.containers[0][0].get_xydata().T
    assert len(chance) == 10
    np.testing.assert_allclose(share, chance, atol=4 * np.sqrt(0.25 / 2000))


@pytest.mark.parametrize(
    ("n", "rates"), [(60_000, [0.006, 0.009, 0.012]), (400, [0.3]), (900, [0.2, 0.7])]
)
def test_reliability_under_loo_does_not_sort_like_rows_by_their_outcome(n, rates):
    rng = np.random.default_rng(0)
    arm = np.arange(n) % len(rates)
    y = rng.random(n) < np.take(rates, arm)
    ax = bcv.compare({"m": ArmRates()}, arm[:, None], y, cv=bcv.LOO()).plot.calibration()
    chance, share = ax.containers[0][0].get_xydata().T
    assert len(chance) >= min(len(rates), 2)
    assert (abs(share - chance) < 2 * np.sqrt(chance * (1 - chance) * len(rates) / n)).all()
