import importlib
import itertools
import os

import pytest

from bayescv.running.jobs import Job

_numbers = itertools.count()


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call():
    # pytest names each test here, and workers start afresh when the environment changes.
    os.environ["PYTEST_CURRENT_TEST"] = ""


@pytest.fixture
def computed(monkeypatch):
    """The labels of the models in each job that ran in this process."""
    labels, run = [], Job.run
    monkeypatch.setattr(Job, "run", lambda job: labels.extend(job.models) or run(job))
    return labels


@pytest.fixture(scope="session", autouse=True)
def project(tmp_path_factory):
    """One folder of importable code, since workers start afresh when the path changes."""
    folder = tmp_path_factory.mktemp("project")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield folder


@pytest.fixture
def write_module(project):
    """Write a module under a new name, or over an old one, and give the name."""

    def write(source, name=None):
        name = name or f"own_{next(_numbers)}"
        (project / f"{name}.py").write_text(source)
        importlib.invalidate_caches()
        return name

    return write
