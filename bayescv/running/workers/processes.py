"""Running jobs in other processes, with the caller's code and settings or not at all."""

import os
import sys
import time
import traceback
import uuid
import warnings
from collections.abc import Generator, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from joblib.parallel import LokyBackend, MultiprocessingBackend

from bayescv.errors import CostWarning
from bayescv.running.caching.fingerprint import fingerprint
from bayescv.running.cores import using_cores
from bayescv.running.jobs import Job, code_of_models
from bayescv.running.settings import Settings
from bayescv.running.workers.pickling import dumps, loads, naming
from bayescv.running.workers.usercode import Address, UserCode, first_difference, imported_files

# joblib hands arrays of this size to its workers as one shared file.
SHARED_BYTES = 1_000_000

# The jobs on their way, by batch. A backend may run them in this very process, and loading a
# pickle here would rewrite the user's classes.
_originals: dict[str, Mapping[int, Job]] = {}


@dataclass(frozen=True)
class _Parcel:
    """A job in a form that only a worker opens, and not a Dask scheduler in this process."""

    batch: str
    index: int
    payload: bytes
    arrays: dict[int, np.ndarray]
    imported: tuple[tuple[Address, str], ...]
    settings: Settings


@dataclass(frozen=True)
class _Reply:
    """A pickled result; or a pickled error and its traceback; or why the job was not done."""

    index: int
    payload: bytes = b""
    traceback: str | None = None
    obstacle: str | None = None
    files: frozenset[str] = field(default_factory=imported_files)


class _Workers:
    """The user's files that workers have imported, each with a time before they did."""

    def __init__(self) -> None:
        self._imported: dict[str, float] = {}
        self._n_renewals = 0

    def note(self, files: frozenset[str], started: float) -> None:
        """Note what a worker had imported at the end of a job."""
        self._imported = dict.fromkeys(files, started) | self._imported

    def origin(self) -> str:
        """Digest what new workers would start from. It changes once the present ones are old."""
        if any(_last_changed(path) > since for path, since in self._imported.items()):
            self._imported = {}
            self._n_renewals += 1
        return fingerprint([self._n_renewals, sys.path, os.getcwd(), dict(os.environ)])


def _last_changed(path: str) -> float:
    try:
        status = os.stat(path)
    except OSError:
        return 0.0
    return max(status.st_mtime, status.st_ctime)


_workers = _Workers()


class WorkerError(Exception):
    """The traceback of an error in another process."""


def worker_pool(n_workers: int, backend: Any = None) -> Parallel:
    """Give the processes of a joblib backend, by default on this machine."""
    # Forking a process that has used OpenMP or the sampler's threads can hang it.
    if backend is None or type(backend) is MultiprocessingBackend:
        backend = LokyBackend()
    options = {}
    if backend.supports_return_generator:
        options["return_as"] = "generator_unordered"
    if isinstance(backend, LokyBackend):
        # joblib keeps its workers only while its options stay the same.
        options["started_from"] = _workers.origin()
    return Parallel(n_workers, backend=backend, **options)


def in_processes(jobs: Mapping[int, Job], pool: Parallel) -> Generator[tuple[int, Any]]:
    """Give each job's index and result as it finishes. What no worker can do is done here."""
    batch, settings, left = uuid.uuid4().hex, Settings.current(), dict(jobs)
    of_model = code_of_models(jobs.values())
    bundles = {index: tuple(map(id, job.models.values())) for index, job in jobs.items()}
    code = {key: UserCode.joined(map(of_model.__getitem__, key)) for key in set(bundles.values())}
    obstacles: dict[tuple[int, ...], str] = {}

    def calls() -> Iterator[Any]:
        for index, bundle in bundles.items():
            if bundle in obstacles:
                continue
            try:
                parcel = _pack(batch, index, jobs[index], code[bundle], settings)
            except Exception as error:
                obstacles[bundle] = f"it cannot be pickled ({error})"
            else:
                yield delayed(_work)(parcel)

    _originals[batch], started = jobs, time.time()
    try:
        with _replies(pool, calls()) as replies:
            for reply in replies:
                bundle = bundles[reply.index]
                _workers.note(reply.files, started)
                if reply.obstacle is not None:
                    obstacles[bundle] = reply.obstacle
                    continue
                outcome = loads(reply.payload, code[bundle].sent)
                if reply.traceback is not None:
                    raise outcome from WorkerError(reply.traceback)
                del left[reply.index]
                yield reply.index, outcome
    finally:
        del _originals[batch]
    if left:
        index, job = next(iter(left.items()))
        message = (
            f"Model {next(iter(job.models))!r} is fitted in this process alone, which is slower, "
            f"because {obstacles[bundles[index]]}."
        )
        warnings.warn(message, CostWarning, stacklevel=2)
    for index, job in left.items():
        yield index, job.run()


@contextmanager
def _replies(pool: Parallel, calls: Iterator[Any]) -> Iterator[Iterable[_Reply]]:
    """Give the replies, and on leaving end the jobs that have not replied."""
    replies = pool(calls)
    try:
        yield replies
    finally:
        if pool.return_generator:
            # Closing it would do so too, but with a warning on top of the real error.
            with suppress(CancelledError):
                replies.throw(CancelledError())


def _pack(batch: str, index: int, job: Job, code: UserCode, settings: Settings) -> _Parcel:
    arrays: dict[int, np.ndarray] = {}

    def set_aside(value: Any) -> int | None:
        is_numbers = type(value) in (np.ndarray, np.memmap) and not value.dtype.hasobject
        if is_numbers and value.nbytes > SHARED_BYTES:
            arrays[id(value)] = value
            return id(value)
        return None

    payload = dumps((replace(job, setup=None), code.sent), set_aside)
    return _Parcel(batch, index, payload, arrays, tuple(code.imported.items()), settings)


@lru_cache(maxsize=64)
def _difference(batch: str, imported: tuple[tuple[Address, str], ...]) -> str | None:
    """Compare once for a batch, whose own jobs may go on to change a module's state."""
    return first_difference(dict(imported))


def _work(parcel: _Parcel) -> _Reply:
    """Do a job in a worker."""
    index = parcel.index
    if parcel.batch in _originals:
        job = _originals[parcel.batch][index]
        sent = UserCode.joined(code_of_models([job]).values()).sent
    elif name := _difference(parcel.batch, parcel.imported):
        obstacle = (
            f"a worker would not import {name} as it is here. Reload a module after editing it, "
            "and pass values that change as parameters"
        )
        return _Reply(index, obstacle=obstacle)
    else:
        try:
            job, sent = loads(parcel.payload, parcel.arrays)
        except Exception as error:
            return _Reply(index, obstacle=f"a worker cannot load it ({error})")
    outcome: Any
    try:
        with parcel.settings.applied(), using_cores(1):
            outcome, trace = job.run(), None
    except Exception as error:
        outcome, trace = error, f"\n{traceback.format_exc()}"
        error.__cause__ = error.__context__ = None
    try:
        return _Reply(index, dumps(outcome, naming(sent)), trace)
    except Exception as error:
        return _Reply(index, obstacle=f"its result cannot be pickled ({error})")
