import io
import os
import signal
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from threadpoolctl import threadpool_info, threadpool_limits

import bayescv as bcv
from bayescv.running import runner
from bayescv.running.runner import Job, Runner, Setup
from tests.running.powers import ESTIMATOR, notebook
from tests.support import QUICK, ROOT, conjugate_model, regression, with_outlier

X, Y = with_outlier()


def mixed():
    forest = RandomForestRegressor(3)
    return {"pymc": conjugate_model(X, Y), "forest": forest, "glm": bcv.BayesianGLM()}


def run(**options):
    return bcv.compare(mixed(), X, Y, sampler=QUICK, **options).table


def test_importing_bayescv_and_comparing_estimators_leaves_pymc_alone():
    code = (
        "import sys, bayescv as bcv\n"
        "print(bcv.compare({'m': bcv.BayesianLinear()}, [[i] for i in range(9)], [1, 2, 4] * 3))\n"
        "assert not {'pymc', 'pytensor', 'numba', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_threads_give_the_same_numbers_on_large_data(monkeypatch):
    threads, run_job = set(), Job.run
    monkeypatch.setattr(Job, "run", lambda job: threads.add(threading.get_ident()) or run_job(job))
    boost = HistGradientBoostingRegressor(max_iter=2, max_bins=4, max_features=0.1)
    models, data = {"boost": boost, "linear": bcv.BayesianLinear()}, regression(12_500, 40)
    threaded = bcv.compare(models, *data, cv=2, n_jobs=2).table
    assert len(threads - {threading.get_ident()}) == 2
    serial = bcv.compare(models, *data, cv=2, n_jobs=1).table
    pd.testing.assert_frame_equal(threaded, serial, check_exact=True)


def witness():
    """An estimator whose prediction has a digit for each setting that is not the default."""

    class Witness(RegressorMixin, BaseEstimator):
        def fit(self, X, y):
            try:
                warnings.warn("trial", BytesWarning, stacklevel=1)
                self.is_strict_ = False
            except BytesWarning:
                self.is_strict_ = True
            return self

        def predict(self, X):
            signs = [
                pd.Series(["text"]).dtype == object,
                sklearn.get_config()["transform_output"] == "pandas",
                np.geterr()["under"] == "warn",
                not pd.get_option("compute.use_numexpr"),
                self.is_strict_,
                {pool["num_threads"] for pool in threadpool_info()} == {1},
            ]
            return np.full(len(X), np.dot(signs, [100_000, 10_000, 1000, 100, 10, 1]))

    return Witness()


@pytest.mark.filterwarnings("ignore:The 'future.infer_string' option")
@pytest.mark.parametrize("backend", ["threading", "multiprocessing"])
def test_workers_have_the_callers_settings(backend):
    with (
        joblib.parallel_config(backend=backend, n_jobs=2),
        sklearn.config_context(transform_output="pandas"),
        np.errstate(under="warn"),
        pd.option_context("compute.use_numexpr", False, "future.infer_string", False),
        warnings.catch_warnings(action="error", category=BytesWarning),
    ):
        result = bcv.compare({"m": witness()}, *regression(500, 1000), cv=2, n_jobs=2)
    assert (result.pointwise.prediction == 111_111).all()


def test_overlapping_calls_hold_blas_to_one_thread_and_then_give_it_back():
    first_began, second_began, first_ended = (threading.Event() for _ in range(3))
    seen = []

    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def call(began, awaited):
        def wait(X):
            began.set()
            assert awaited.wait(60)
            seen.append(blas_threads())
            return X

        bcv.compare({"m": make_pipeline(FunctionTransformer(wait), Ridge())}, X, Y, cv=2, n_jobs=1)

    # A thread that is alive may own the limit, so the one that sets it ends.
    def set_limit(count):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(threadpool_limits, count, "blas").result()

    original = max(blas_threads())
    set_limit(2)
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(call, first_began, second_began)
        assert first_began.wait(60)
        second = pool.submit(call, second_began, first_ended)
        first.result()
        first_ended.set()
        second.result()
    afterwards = blas_threads()
    set_limit(original)
    assert (set.union(*seen), afterwards) == ({1}, {2})


@pytest.fixture
def eager(monkeypatch):
    """Make any work seem worth starting processes for."""
    monkeypatch.setattr(runner, "WORTH_PROCESSES", 0)
    monkeypatch.setattr(runner, "SECONDS_TO_JUDGE", 0)


def test_long_work_moves_to_processes_with_the_same_numbers(eager, computed):
    models = {"m": RandomForestRegressor(3)}
    spread = bcv.compare(models, X, Y, cv=5, n_jobs=2).table
    assert len(computed) == 1
    serial = bcv.compare(models, X, Y, cv=5, n_jobs=1).table
    pd.testing.assert_frame_equal(spread, serial, check_exact=True)


def test_many_models_are_set_up_side_by_side(eager, tmp_path):
    def setup(name):
        return Setup(name, lambda: (tmp_path / name).write_text(str(os.getpid())))

    def process_of_setup(models, where):
        return dict.fromkeys(models, int((tmp_path / where).read_text()))

    jobs = [
        Job(process_of_setup, {"m": None}, name, threads=True, setup=setup(name)) for name in "abc"
    ]
    results = Runner(2, False, None, True).run(jobs, "Setting up")
    assert [result["m"] == os.getpid() for result in results] == [True, False, False]


@pytest.mark.slow
def test_the_first_run_on_an_empty_compile_cache_equals_later_ones(tmp_path):
    code = (
        "import pymc as pm, bayescv as bcv\n"
        "from tests.support import regression\n"
        "X, y = regression(120, 1)\n"
        "with pm.Model() as model:\n"
        "    mean = pm.Normal('a', 0, 5) + pm.Normal('b', 0, 5) * X[:, 0]\n"
        "    pm.Normal('y', mean, pm.HalfNormal('sigma', 3), observed=y)\n"
        "print(bcv.compare({'m': model}, cv=bcv.WAIC()).pointwise.elpd.values.tolist())"
    )
    environment = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}"}
    command = [sys.executable, "-c", code]
    first, later = (subprocess.check_output(command, cwd=ROOT, env=environment) for _ in range(2))
    assert first == later


def test_spawned_processes_give_the_same_numbers_and_show_the_real_error(same_seeds):
    scope = notebook(ESTIMATOR)
    with joblib.parallel_config(backend="loky", n_jobs=2):
        table = run()
        with pytest.raises(bcv.FitError, match=r"'m' failed in fold.*not with power") as raised:
            bcv.compare({"m": scope["Powered"](-1)}, X, Y, cv=3)
    assert scope["Refusal"].__str__.__globals__ is scope
    assert "Traceback" in str(raised.value.__cause__)
    pd.testing.assert_frame_equal(table, run(n_jobs=1), check_exact=True)


@pytest.mark.slow
# Dask leaves MALLOC_TRIM_THRESHOLD_ behind, which slows later subprocesses several times over.
@mock.patch.dict(os.environ)
def test_a_dask_cluster_gives_the_same_table_although_a_worker_is_killed(same_seeds, monkeypatch):
    from distributed import Client, LocalCluster

    def count_compilations():
        from bayescv.models.pymc.samplers import nuts

        nuts.made, compile_density = [], nuts.compile_density
        nuts.compile_density = lambda d: nuts.made.append(d.digest) or compile_density(d)

    def compilations():
        return getattr(sys.modules.get("bayescv.models.pymc.samplers.nuts"), "made", [])

    local, finished = run(), []
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster) as client:
        client.run(count_compilations)
        victim = min(client.run(os.getpid).values())
        spread = runner.Runner._watched

        def sabotaged(self, *args):
            for result in spread(self, *args):
                finished.append(result)
                if len(finished) == 4:
                    os.kill(victim, signal.SIGKILL)
                yield result

        monkeypatch.setattr(runner.Runner, "_watched", sabotaged)
        scope = notebook(ESTIMATOR)
        with joblib.parallel_config(backend="dask"):
            table = run()
            # The scheduler is in this process, and loads what is sent through it.
            bcv.compare(bcv.family(scope["Powered"](), {"alpha": [2, 1]}), X, Y, cv=2)
        assert scope["Powered"].fit.__globals__ is scope
        assert victim not in client.run(os.getpid).values()
        made = list(client.run(compilations).values())
    pd.testing.assert_frame_equal(table, local, check_exact=True)
    assert any(made)
    assert all(len(digests) == len(set(digests)) for digests in made)


@pytest.mark.parametrize("place", ["terminal", "notebook", "log"])
def test_progress_shows_where_someone_is_watching(place, monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: place == "terminal"
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    if place == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", io)
    bcv.compare({"m": conjugate_model(X, Y)}, cv=bcv.LOO(), sampler=QUICK)
    shown = screen.getvalue()
    assert ("Refitting 'm'" in shown and "left" in shown) if place != "log" else not shown
