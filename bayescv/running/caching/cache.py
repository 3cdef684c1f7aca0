"""A folder of finished fits, which makes a run resumable."""

import hashlib
import os
import uuid
import warnings
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from bayescv.errors import BayesCVWarning, InputError
from bayescv.files import replacing
from bayescv.running.caching.fingerprint import fingerprint
from bayescv.running.versions import installed_versions
from bayescv.running.workers.pickling import dumps, loads, naming

_DIGEST_SIZE = hashlib.sha256().digest_size


class Entry(NamedTuple):
    """A stored value, and the call that computed it."""

    value: Any
    writer: str


class Cache:
    """One call's view of the folder: a file for each key, holding a checksum and a pickle.

    Attributes
    ----------
    writer : str
        This call's mark on its entries.
    confirmed : set
        The model, writer and task of each entry that this call computed again and found right.
    stale : set
        The model and writer of each that it found wrong.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser()
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cache must be a folder that can be made. {error}") from error
        # A checkout changes without changing its version number.
        sources = sorted(Path(__file__).parents[2].rglob("*.py"))
        self._salt = fingerprint(
            [installed_versions(), [source.read_bytes() for source in sources]]
        )
        self._has_warned = False
        self.writer = uuid.uuid4().hex
        self.confirmed: set[tuple[str, str, str]] = set()
        self.stale: set[tuple[str, str]] = set()

    def _path(self, key: str) -> Path:
        return self.folder / f"{fingerprint([self._salt, key])}.fit"

    def load(self, key: str, code: Mapping[str, Any]) -> Entry | None:
        """Give an entry, or None if it is absent, damaged or of code that is gone."""
        with suppress(Exception):
            content = self._path(key).read_bytes()
            checksum, payload = content[:_DIGEST_SIZE], content[_DIGEST_SIZE:]
            if checksum == _checksum(key, payload):
                return loads(payload, code)
        return None

    def store(self, key: str, value: Any, code: Mapping[str, Any]) -> None:
        """Write a value whole or not at all. What is in `code` is only named."""
        try:
            payload = dumps(Entry(value, self.writer), naming(code))
            with replacing(self._path(key)) as scratch:
                scratch.write_bytes(_checksum(key, payload) + payload)
        except Exception as error:
            if not self._has_warned:
                self._has_warned = True
                message = (
                    f"A fit could not be stored in the cache {self.folder}. The result is not "
                    f"affected, but a later call must repeat it. {type(error).__name__}: {error}"
                )
                warnings.warn(message, BayesCVWarning, stacklevel=2)


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()
