"""Old code never answers for new, whether from a worker or from the cache."""

import functools
import importlib
import os
import threading

import joblib
import numpy as np
import pytest
from sklearn.linear_model import Ridge

import bayescv as bcv
from bayescv.running.caching.fingerprint import fingerprint
from tests.running.powers import CV, ESTIMATOR, X, Y, after, assert_power, notebook
from tests.support import conjugate_draws, with_outlier

RAISING = "POWER = {}\ndef raised(X): return X**POWER\n"


def in_workers():
    return joblib.parallel_config(backend="loky", n_jobs=2)


@pytest.mark.slow
def test_workers_run_a_module_as_it_was_reloaded(write_module, computed):
    name, late = write_module(RAISING.format(1)), write_module(RAISING.format(1))
    module = importlib.import_module(name)
    # This process never imports the second module.
    importing = notebook(f"def raised(X):\n    import {late}\n    return {late}.raised(X)")
    with in_workers():
        assert_power(1, after(module.raised))
        assert_power(1, after(importing["raised"]))
        # Python tells an edit within one second only by the file's size.
        write_module(RAISING.format(2.0), late)
        write_module(RAISING.format(3.0), name)
        assert_power(2, after(importing["raised"]))
        assert_power(3, after(importlib.reload(module).raised))
    assert not computed


@pytest.mark.parametrize(
    "source",
    [
        "from {0} import raised",
        "import {0}\nraised = lambda X: X ** {0}.POWER",
        "import {0}\nraised = lambda X, config={0}: X ** getattr(config, 'power'.upper())",
        "def raised(X):\n    from {0} import POWER\n    return X**POWER",
        "from {0} import raised as inner\nraised = lambda X: inner(X)",
    ],
)
def test_an_attribute_that_workers_would_not_see_keeps_the_work_here(
    source, write_module, computed
):
    module = importlib.import_module(write_module(RAISING.format(1)))
    model = after(notebook(source.format(module.__name__))["raised"])
    with in_workers():
        assert_power(1, model)
        assert not computed
        module.POWER = 3
        with pytest.warns(bcv.CostWarning, match=f"'m'.*would not import {module.__name__}"):
            assert_power(3, model)


def test_only_the_model_that_no_worker_can_fit_stays_here(write_module, computed):
    locked = notebook("def raised(X):\n    with lock: return X", lock=threading.Lock())
    source = (
        "import functools, logging, threading\n"
        "from scipy.stats import norm\n"
        "lock, log = threading.Lock(), logging.getLogger(__name__)\n"
        "power = functools.cache(lambda: 1)\n"
        "def raised(X):\n    with lock: return X ** power() + norm.mean()"
    )
    module = importlib.import_module(write_module(source))
    models = {"locked": after(locked["raised"]), "imported": after(module.raised)}
    with in_workers(), pytest.warns(bcv.CostWarning, match="'locked'.*cannot be pickled"):
        table = bcv.compare(models, X, Y, cv=CV).table
    assert set(computed) == {"locked"}
    assert table.mse.iloc[0] == table.mse.iloc[1]


def test_a_patched_library_class_stays_here(monkeypatch):
    fit, predict = Ridge.fit, Ridge.predict
    monkeypatch.setattr(Ridge, "fit", lambda self, X, y: fit(self, X**3, y))
    monkeypatch.setattr(Ridge, "predict", lambda self, X: predict(self, X**3), raising=False)
    with in_workers():
        # The expected values are made with the patch too.
        assert_power(1, Ridge())


@pytest.mark.parametrize("route", ["workers", "one worker", "cache"])
def test_what_comes_back_leaves_the_users_class_alone(route, tmp_path):
    scope = notebook(ESTIMATOR)
    kind, members = scope["Powered"], dict(vars(scope["Powered"]))
    backend = {
        "workers": in_workers,
        "one worker": lambda: joblib.parallel_config(backend="loky", n_jobs=1),
        "cache": joblib.parallel_config,
    }[route]
    models = bcv.family(kind(), {"alpha": [2, 1]})
    with backend():
        for _ in range(2):
            result = bcv.compare(models, X, Y, cv=CV, cache=tmp_path if route == "cache" else None)
    assert {type(fitted) for fitted in result.fits.values()} == {kind}
    assert all(vars(kind)[name] is member for name, member in members.items())
    scope["POWER"] = 3
    assert_power(3, kind())


def test_a_stored_fit_is_of_the_class_as_it_is_now_defined(tmp_path):
    for _ in range(2):
        kind = notebook(ESTIMATOR)["Powered"]
        result = bcv.compare({"m": kind()}, X, Y, cv=CV, cache=tmp_path)
        assert type(result.fits["m"]) is kind
    assert len(list(tmp_path.iterdir())) == 5


def hidden_power(X):
    """No digest of this code shows its power."""
    return X ** int(os.environ["POWER"])


def test_the_cache_tests_one_fold_and_drops_a_model_that_changed(tmp_path, computed, monkeypatch):
    models = {
        "own": after(hidden_power),
        "choice": bcv.Select({"own": after(hidden_power), "flat": Ridge(1e6)}, cv=2),
        "plain": Ridge(),
    }

    def run(power, cache):
        monkeypatch.setenv("POWER", power)
        computed.clear()
        return bcv.compare(models, X, Y, cv={"a": CV, "b": 3}, cache=cache).table.mse.tolist()

    first = run("1", tmp_path)
    assert run("1", tmp_path) == first
    assert computed.count("choice") == computed.count("plain") == 1
    expected = run("3", None)
    assert run("3", tmp_path) == expected != first
    assert (computed.count("choice"), computed.count("plain")) == (7, 1)


def test_entries_from_before_and_after_an_edit_are_not_mixed(tmp_path, monkeypatch):
    folds = list(CV.split(X))
    for power, some in [("3", folds[:2]), ("1", folds[2:])]:
        monkeypatch.setenv("POWER", power)
        bcv.compare({"m": after(hidden_power)}, X, Y, cv=some, cache=tmp_path)
    monkeypatch.setenv("POWER", "3")
    assert_power(3, after(hidden_power), cache=tmp_path)


@pytest.mark.parametrize("cv", [bcv.Folds(3, refit=False), bcv.LFO(17)])
def test_an_edited_refit_function_is_not_answered_from_the_cache(cv, tmp_path, monkeypatch):
    design, y = with_outlier()

    def refit(weights, seed):
        return conjugate_draws(design, y, weights * float(os.environ["POWER"]), seed, 400)

    def run(power, cache):
        monkeypatch.setenv("POWER", power)
        model = bcv.Bayes(conjugate_draws(design, y, n_draws=400), refit=refit)
        return bcv.compare({"m": model}, cv=cv, cache=cache).table.elpd.item()

    assert run("1", tmp_path) != run("3", tmp_path) == run("3", None)


def test_a_sampled_model_with_the_users_code_is_tested_too(tmp_path, monkeypatch):
    model = after(hidden_power).set_params(ridge=bcv.BayesianGLM())

    def run(power, cache):
        monkeypatch.setenv("POWER", power)
        options = {"cv": bcv.Folds(2, refit=False), "sampler": {"draws": 200, "tune": 200}}
        return bcv.compare({"m": model}, X, Y, cache=cache, **options).table.mse.item()

    assert run("1", tmp_path) != run("3", tmp_path) == run("3", None)


@pytest.mark.parametrize(
    ("source", "edit"),
    [
        ("import {0}\nraised = lambda X: X ** {0}.POWER", "{0}.POWER = 3"),
        ("import {0}\nraised = lambda X: {0}.raised(X)", "{0}.POWER = 3"),
        ("raised = lambda X: X**raised.power\nraised.power = 1", "raised.power = 3"),
        (
            "import dataclasses\n@dataclasses.dataclass\nclass Config: power = 1\n"
            "config = Config()\nraised = lambda X: X**config.power",
            "config.power = 3",
        ),
    ],
)
def test_a_fingerprint_sees_attributes(source, edit, write_module):
    name = write_module(RAISING.format(1))
    scope = notebook(source.format(name))
    before = fingerprint(scope["raised"])
    assert fingerprint(scope["raised"]) == before
    exec(edit.format(name), scope)
    assert fingerprint(scope["raised"]) != before


@pytest.mark.parametrize("library_function", [np.power, np.mean, functools.reduce, os.path.join])
def test_closures_that_wrap_one_library_function_differ(library_function):
    def raising(power):
        return functools.wraps(library_function)(lambda X: X**power)

    assert fingerprint(raising(1)) == fingerprint(raising(1)) != fingerprint(raising(3))


def test_ufuncs_match_only_themselves():
    squaring, cubing = np.frompyfunc(lambda x: x**2, 1, 1), np.frompyfunc(lambda x: x**3, 1, 1)
    assert fingerprint(np.log) == fingerprint(np.log)
    assert len(set(map(fingerprint, [np.log, np.sqrt, squaring, cubing]))) == 4
