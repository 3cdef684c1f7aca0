import json
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.compile.ops import wrap_py
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import bayescv as bcv
from bayescv.models.pymc.digests import graph_digest
from bayescv.running import cache, runner
from bayescv.running.fingerprint import fingerprint
from tests.support import QUICK, ROOT, conjugate_model, with_outlier

X, Y = with_outlier()


@pytest.fixture
def computed(monkeypatch):
    """The labels of the models in each job that really ran."""
    labels, work = [], runner._work
    monkeypatch.setattr(
        runner, "_work", lambda i, job, *rest: labels.extend(job.models) or work(i, job, *rest)
    )
    return labels


def test_only_new_models_are_computed(tmp_path, computed):
    def run(alphas, **more):
        models = {"pymc": conjugate_model(X, Y), "r": bcv.family(Ridge(), {"alpha": alphas})}
        return bcv.compare(models | more, X, Y, sampler=QUICK, cache=tmp_path)

    first = run([9, 3])
    computed.clear()
    again = run([9, 3])
    assert not computed
    pd.testing.assert_frame_equal(again.table, first.table, check_exact=True)
    assert again.findings == first.findings
    run([9, 3, 1], new=bcv.BayesianLinear())
    assert set(computed) == {"r[alpha=1]", "new"}


def regression(scale=3.0, X=X, y=Y):
    with pm.Model() as model:
        pm.Normal("y", pm.Data("X", X) @ pm.Normal("b", 0, scale, shape=2), 4, observed=y)
    return model


def powered(power):
    return make_pipeline(FunctionTransformer(lambda X: X**power), Ridge())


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
def test_no_change_gets_a_stale_value(changes, tmp_path):
    models = {"m": regression(), "e": powered(1)}
    call = {"models": models, "X": X, "y": Y, "cv": [(range(15), range(15, 20))], "sampler": QUICK}
    bcv.compare(**call, cache=tmp_path)
    cached, fresh = (
        bcv.compare(**call | changes, cache=folder).table for folder in (tmp_path, None)
    )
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
    assert len(computed) == 2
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
from bayescv.running import runner
from tests.support import conjugate_model, with_outlier

class Own(bcv.BayesianLinear):
    pass

jobs, work = [], runner._work
runner._work = lambda *args: jobs.append(1) or work(*args)
X, y = with_outlier()
models = {"own": Own(), "pymc": conjugate_model(X, y)}
result = bcv.compare(models, X, y, cv=bcv.Folds(3, repeats=10), cache=sys.argv[1])
print(json.dumps([len(jobs), result.table.elpd.tolist()]))
"""


def start(folder):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen([sys.executable, "-c", SCRIPT, folder], cwd=ROOT, **pipes)


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_resumes_and_two_runs_share_a_folder(stop, tmp_path):
    together = [start(tmp_path / "shared") for _ in range(2)]
    (_, expected), (_, twin) = (json.loads(process.communicate()[0]) for process in together)
    assert twin == expected

    folder = tmp_path / "stopped"
    process = start(folder)
    while len(list(folder.glob("*.fit"))) < 35 and process.poll() is None:
        time.sleep(0.02)
    process.send_signal(stop)
    assert process.wait() != 0
    n_stored = len(list(folder.glob("*.fit")))
    assert json.loads(start(folder).communicate()[0]) == [60 - n_stored, expected]


def test_a_python_function_inside_a_graph_is_part_of_its_digest():
    def digest(slope):
        @wrap_py(itypes=[pt.dscalar], otypes=[pt.dscalar])
        def scaled(x):
            return slope * x

        x = pt.dscalar()
        return graph_digest([x], [scaled(x)])

    assert digest(2) == digest(2) != digest(3)


def test_many_models_are_compiled_side_by_side(monkeypatch, compilations):
    monkeypatch.setattr(runner, "WORTH_PROCESSES", 0)
    sent, parallel = [], runner.Parallel
    monkeypatch.setattr(
        runner, "Parallel", lambda *a, **k: sent.append(k["backend"]) or parallel(*a, **k)
    )
    models = bcv.family(regression, {"scale": [1.0, 2.0, 3.0]})
    tables = [bcv.compare(models, cv=bcv.WAIC(), sampler=QUICK, n_jobs=n).table for n in (2, 1)]
    pd.testing.assert_frame_equal(*tables, check_exact=True)
    assert sent == ["loky", "threading"]
    assert len(compilations) == 3
