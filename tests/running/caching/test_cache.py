import errno
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import sklearn
from pytensor.compile.ops import wrap_py
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import bayescv as bcv
from bayescv.models.pymc.graphs.digests import graph_digest
from bayescv.running.caching import cache
from bayescv.running.caching.fingerprint import fingerprint
from tests.support import QUICK, ROOT, conjugate_model, with_outlier

X, Y = with_outlier()


def test_only_new_models_are_computed(tmp_path, computed):
    def run(alphas, **more):
        models = {"pymc": conjugate_model(X, Y), "r": bcv.family(Ridge(), {"alpha": alphas})}
        return bcv.compare(models | more, X, Y, sampler=QUICK, cache=tmp_path)

    first = run([9, 3])
    computed.clear()
    again = run([9, 3])
    # One fold and the full fit of each estimator test the cache. The graph's digest is trusted.
    assert sorted(computed) == ["r[alpha=3]"] * 2 + ["r[alpha=9]"] * 2
    pd.testing.assert_frame_equal(again.table, first.table, check_exact=True)
    assert again.findings == first.findings
    computed.clear()
    run([9, 3, 1], new=bcv.BayesianLinear())
    assert computed.count("r[alpha=1]") > computed.count("r[alpha=9]") == 2
    assert "new" in computed
    assert "pymc" not in computed


@pytest.mark.parametrize(
    "estimator",
    [RandomForestRegressor(4, n_jobs=2), GridSearchCV(Ridge(), {"alpha": [1, 2]}, cv=2)],
)
def test_rounding_and_timings_do_not_count_as_a_change(estimator, tmp_path):
    def stored():
        bcv.compare({"m": estimator}, X, Y, cv=2, cache=tmp_path).fits["m"]
        return {path: path.read_bytes() for path in tmp_path.iterdir()}

    assert stored() == stored()


def test_a_cache_that_cannot_be_written_costs_one_warning(tmp_path, monkeypatch):
    def disk_is_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", disk_is_full)
    with pytest.warns(bcv.BayesCVWarning) as caught:
        table = bcv.compare({"m": Ridge()}, X, Y, cv=4, cache=tmp_path).table
    assert sum("No space left" in str(warning.message) for warning in caught) == 1
    pd.testing.assert_frame_equal(table, bcv.compare({"m": Ridge()}, X, Y, cv=4).table)
    with pytest.raises(bcv.InputError, match="cache must be a folder"):
        bcv.compare({"m": Ridge()}, X, Y, cache=__file__)


def test_scikit_learns_settings_are_part_of_the_key(tmp_path):
    def n_entries(**config):
        with sklearn.config_context(**config):
            bcv.compare({"m": Ridge()}, X, Y, cv=2, cache=tmp_path)
        return len(list(tmp_path.iterdir()))

    assert [n_entries(), n_entries(display="text"), n_entries(transform_output="pandas")] == [
        2,
        2,
        4,
    ]


def regression(scale=3.0, X=X, y=Y):
    with pm.Model() as model:
        pm.Normal("y", pm.Data("X", X) @ pm.Normal("b", 0, scale, shape=2), 4, observed=y)
    return model


def powered(power):
    return make_pipeline(FunctionTransformer(lambda X: X**power), Ridge())


def call():
    models = {"m": regression(), "e": powered(1)}
    cv = bcv.Folds([(range(15), range(15, 20))], refit=False)
    return {"models": models, "X": X, "y": Y, "cv": cv, "sampler": QUICK}


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("filled")
    bcv.compare(**call(), cache=folder)
    return folder


@pytest.mark.parametrize(
    "changes",
    [
        {"models": {"m": regression(scale=0.1)}},
        {"models": {"m": regression(X=X * 2)}},
        {"models": {"m": regression(y=Y + 1)}, "y": Y + 1},
        {"models": {"m": bcv.Bayes(regression(), transform="log")}, "y": np.exp(Y)},
        {"models": {"e": powered(2)}},
        {"models": {"e": powered(1).set_params(ridge__alpha=5)}},
        {"X": X * 2},
        {"sampler": QUICK | {"target_accept": 0.9}},
        {"seed": 1},
        {"metrics": "crps"},
    ],
)
def test_no_change_gets_a_stale_value(changes, filled):
    cached, fresh = (bcv.compare(**call() | changes, cache=at).table for at in (filled, None))
    pd.testing.assert_frame_equal(cached, fresh, check_exact=True)


def test_damaged_entries_and_other_versions_are_recomputed(tmp_path, computed, monkeypatch):
    def run():
        computed.clear()
        return bcv.compare({"m": Ridge()}, X, Y, cv=4, cache=tmp_path).table

    first, (cut, flipped, *_) = run(), sorted(tmp_path.iterdir())
    cut.write_bytes(cut.read_bytes()[:40])
    content = bytearray(flipped.read_bytes())
    content[-30] ^= 1
    flipped.write_bytes(content)
    pd.testing.assert_frame_equal(run(), first)
    # One more tests the entries that are whole.
    assert len(computed) == 3
    monkeypatch.setattr(cache, "installed_versions", lambda: {"numpy": "99"})
    run()
    assert len(computed) == 4


def test_fingerprints_see_code_globals_and_table_content():
    def defined(source):
        scope = {"__name__": "__main__"}
        exec(source, scope)
        return fingerprint(scope["thing"]())

    source = "K = 2\ndef helper(x): return x * K\nclass thing:\n    def fit(self): return helper(1)"
    assert defined(source) == defined("\n\n" + source)
    assert (
        len(
            {
                defined(source.replace(*edit))
                for edit in [("2", "3"), ("*", "+"), ("1", "0"), ("", "")]
            }
        )
        == 4
    )
    frame = pd.DataFrame(
        {"a": pd.Categorical(["x", "y"]), "b": ["p", "q"], "c": pd.array([1, None])}
    )
    edits = [
        frame,
        frame[::-1],
        frame.assign(b=["p", "r"]),
        frame.assign(c=[1, 2]),
        frame.add_prefix("z"),
    ]
    assert fingerprint(frame) == fingerprint(frame.copy())
    assert len(set(map(fingerprint, edits))) == 5


SCRIPT = """
import json, sys
import bayescv as bcv
from bayescv.running.jobs import Job
from tests.support import conjugate_model, with_outlier

class Own(bcv.BayesianLinear):
    pass

jobs, run = [], Job.run
Job.run = lambda job: jobs.append(1) or run(job)
X, y = with_outlier()
models = {"own": Own(), "pymc": conjugate_model(X, y)}
# Moved draws would be done before a signal could arrive.
folds, sampler = bcv.Folds(3, repeats=10, refit=False), {"method": "nuts"}
result = bcv.compare(models, X, y, cv=folds, sampler=sampler, cache=sys.argv[1])
print(json.dumps([len(jobs), result.table.elpd.tolist()]))
"""


def start(folder):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen([sys.executable, "-c", SCRIPT, folder], cwd=ROOT, **pipes)


@pytest.mark.slow
def test_a_stopped_run_resumes_and_two_runs_share_a_folder(tmp_path):
    together = [start(tmp_path / "shared") for _ in range(2)]
    (_, expected), (_, twin) = (json.loads(process.communicate()[0]) for process in together)
    assert twin == expected

    # One run is interrupted, the next is killed, and the third ends the work.
    folder = tmp_path / "stopped"
    for stop, n_entries in [(signal.SIGINT, 33), (signal.SIGKILL, 42)]:
        process = start(folder)
        while len(list(folder.glob("*.fit"))) < n_entries and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(stop)
        assert process.wait() == -stop
    n_stored = len(list(folder.glob("*.fit")))
    # One of the estimator's folds is computed again, to test the cache.
    assert json.loads(start(folder).communicate()[0]) == [60 - n_stored + 1, expected]


def test_a_python_function_inside_a_graph_is_part_of_its_digest():
    def digest(slope):
        @wrap_py(itypes=[pt.dscalar], otypes=[pt.dscalar])
        def scaled(x):
            return slope * x

        x = pt.dscalar()
        return graph_digest([x], [scaled(x)])

    assert digest(2) == digest(2) != digest(3)
