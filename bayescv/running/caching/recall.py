"""Which stored results may stand for a list of jobs.

No digest of Python code is complete. So one of a model's stored jobs is computed again, and the
others are used only if it comes out the same. Each earlier call may have run other code, so the
entries of each are tested apart.
"""

from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from bayescv.running.caching.cache import Cache, Entry
from bayescv.running.caching.fingerprint import Digester, fingerprint
from bayescv.running.jobs import Job, code_of_models
from bayescv.running.settings import Settings

# Sums made in another order, by a forest's threads or along a ridge path, differ by less.
ROUNDING = 1e-11
_CLOCKS = ("fit_time", "score_time", "refit_time_", "created_at", "sampling_time")

# A job's index, and the label of one of its models.
Place = tuple[int, str]


class Recall:
    """The cache's entries for some jobs."""

    def __init__(self, cache: Cache, jobs: Sequence[Job]) -> None:
        self._cache, self._jobs = cache, jobs
        shared = {id(x): x for job in jobs for x in (job.task, *job.args, *job.models.values())}
        self._digests = {identity: fingerprint(value) for identity, value in shared.items()}
        self._settings = fingerprint(Settings.current())
        self._code = code_of_models(jobs)
        copied = {key: one for code in self._code.values() for key, one in code.copied.items()}
        names = {key: fingerprint(definition) for key, definition in copied.items()}
        self._named = {
            model: {names[key]: definition for key, definition in code.copied.items()}
            for model, code in self._code.items()
        }
        places = ((index, label) for index, job in enumerate(jobs) for label in job.models)
        self._entries: dict[Place, Entry] = {
            place: entry
            for place in places
            if (entry := cache.load(self._key(place), self._named[id(self._model(place))]))
        }

    def to_test(self) -> list[Place]:
        """Give the entries to compute again before the others are believed."""
        first: dict[tuple[str, str, str], Place] = {}
        for place in self._entries:
            if not (self._is_trusted(place) or self._is_stale(place)):
                first.setdefault(self._kind(place), place)
        return list(first.values())

    def trusted(self) -> Mapping[Place, Any]:
        """Give the stored results that can be used."""
        return {place: one.value for place, one in self._entries.items() if self._is_trusted(place)}

    def record(self, place: Place, value: Any) -> None:
        """Take a fresh result, to judge the stored ones by it or to store it."""
        if place in self._entries and not self._is_stale(place):
            kind = self._kind(place)
            if agree(value, self._entries[place].value):
                self._cache.confirmed.add(kind)
                return
            self._cache.stale.add(kind[:2])
        self._cache.store(self._key(place), value, self._named[id(self._model(place))])

    def _model(self, place: Place) -> Any:
        index, label = place
        return self._jobs[index].models[label]

    def _key(self, place: Place) -> str:
        job = self._jobs[place[0]]
        values = (job.task, self._model(place), *job.args)
        return self._settings + "".join(self._digests[id(value)] for value in values)

    def _kind(self, place: Place) -> tuple[str, str, str]:
        """Give the model, writer and task. A task that only fits says nothing of predictions."""
        model, task = self._model(place), self._jobs[place[0]].task
        return self._digests[id(model)], self._entries[place].writer, self._digests[id(task)]

    def _is_stale(self, place: Place) -> bool:
        return self._kind(place)[:2] in self._cache.stale

    def _is_trusted(self, place: Place) -> bool:
        model = self._model(place)
        # A graph's digest is complete, and sampling is too slow to repeat without cause.
        is_graph = model.traits.sampler is not None and not self._code[id(model)].is_present
        is_ours = self._entries[place].writer == self._cache.writer
        is_confirmed = self._kind(place) in self._cache.confirmed
        return (is_graph or is_ours or is_confirmed) and not self._is_stale(place)


class _Outline(Digester):
    """Digests all but the floats, which it collects."""

    def __init__(self, value: Any) -> None:
        super().__init__()
        self.floats: list[np.ndarray] = []
        self.outline = self.hexdigest(value)

    def parts(self, value: Any) -> Any:
        if isinstance(value, np.ma.MaskedArray):
            return value.compressed(), np.ma.getmaskarray(value)
        if isinstance(value, np.ndarray) and value.dtype.kind == "f":
            self.floats.append(np.asarray(value))
            return (value.shape,)
        if is_dataclass(type(value)):
            # Not its ``fingerprint``, which says how it was made and not what came out.
            return type(value), [getattr(value, field.name, None) for field in fields(value)]
        if type(value) is dict:
            # A search records how long its fits took, and draws when they were made.
            return [item for item in value.items() if not str(item[0]).endswith(_CLOCKS)]
        return super().parts(value)


def agree(first: Any, second: Any) -> bool:
    """Tell whether two results are equal, but for rounding."""
    one, other = _Outline(first), _Outline(second)
    if one.outline != other.outline or len(one.floats) != len(other.floats):
        return False
    return all(map(_are_close, one.floats, other.floats))


def _are_close(first: np.ndarray, second: np.ndarray) -> bool:
    if np.array_equal(first, second, equal_nan=True):
        return True
    sizes = np.abs(first[np.isfinite(first)])
    typical = np.median(sizes) if sizes.size else 0.0
    return np.allclose(first, second, rtol=ROUNDING, atol=ROUNDING * typical, equal_nan=True)
