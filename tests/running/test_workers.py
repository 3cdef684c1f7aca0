import io
import os
import signal
import subprocess
import sys
import time
import warnings

import joblib
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.neighbors import KNeighborsRegressor

import bayescv as bcv
from bayescv.running import progress, runner
from tests.support import QUICK, conjugate_model, regression, with_outlier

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


def test_threads_give_the_same_numbers_on_large_data():
    models = {"boost": HistGradientBoostingRegressor(max_iter=3), "linear": bcv.BayesianLinear()}
    tables = [bcv.compare(models, *regression(3000, 40), cv=3, n_jobs=n).table for n in (1, 2)]
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_long_work_moves_to_processes_with_the_same_numbers(monkeypatch, tmp_path):
    class Slow(RegressorMixin, BaseEstimator):
        def fit(self, X, y):
            time.sleep(0.1)
            (tmp_path / str(os.getpid())).touch()
            self.mean_ = y.mean()
            return self

        def predict(self, X):
            return X[:, 1] * self.mean_

    monkeypatch.setattr(runner, "WORTH_PROCESSES", 0)
    tables = [bcv.compare({"m": Slow()}, X, Y, cv=10, n_jobs=n).table for n in (1, 2)]
    pd.testing.assert_frame_equal(*tables, check_exact=True)
    assert len(list(tmp_path.iterdir())) > 1


def test_spawned_processes_give_the_same_numbers_and_show_the_real_error():
    with joblib.parallel_config(backend="loky", n_jobs=2):
        table = run()
        with pytest.raises(bcv.FitError, match=r"'m' failed in fold.*metric") as raised:
            bcv.compare({"m": KNeighborsRegressor(metric="taxi")}, X, Y, cv=3)
    assert "Traceback" in str(raised.value.__cause__)
    pd.testing.assert_frame_equal(table, run(n_jobs=1), check_exact=True)


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_table_although_a_worker_is_killed(monkeypatch):
    from distributed import Client, LocalCluster

    def count_compilations():
        from bayescv.models.pymc import nuts

        nuts.made, compile_density = [], nuts.compile_density
        nuts.compile_density = lambda d: nuts.made.append(d.digest) or compile_density(d)

    def compilations():
        return getattr(sys.modules.get("bayescv.models.pymc.nuts"), "made", [])

    local, finished = run(), []
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster) as client:
        client.run(count_compilations)
        victim = min(client.run(os.getpid).values())
        spread = runner.Runner._spread

        def sabotaged(self, *args):
            for result in spread(self, *args):
                finished.append(result)
                if len(finished) == 4:
                    os.kill(victim, signal.SIGKILL)
                yield result

        monkeypatch.setattr(runner.Runner, "_spread", sabotaged)
        with joblib.parallel_config(backend="dask"):
            table = run()
        assert victim not in client.run(os.getpid).values()
        made = list(client.run(compilations).values())
    pd.testing.assert_frame_equal(table, local, check_exact=True)
    assert any(made)
    assert all(len(digests) == len(set(digests)) for digests in made)


def test_thousands_of_fits_are_announced_before_they_are_done(monkeypatch):
    monkeypatch.setattr(progress, "LONG_SECONDS", 0)
    with (
        pytest.raises(bcv.CostWarning, match=r"20,000 fits, about \d+ .*K-fold"),
        warnings.catch_warnings(action="error", category=bcv.CostWarning),
    ):
        bcv.compare({"m": KNeighborsRegressor()}, *regression(20_000), cv=bcv.LOO())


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
