"""A folder of finished fits, which makes a run resumable."""

import hashlib
import os
import pickle
from pathlib import Path
from typing import Any

import cloudpickle

from bayescv.running.files import replacing
from bayescv.running.fingerprint import fingerprint
from bayescv.running.versions import installed_versions

_DIGEST_SIZE = hashlib.sha256().digest_size


class Cache:
    """One file for each key, holding a checksum and a pickle."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser()
        self.folder.mkdir(parents=True, exist_ok=True)
        # A checkout changes without changing its version number.
        sources = sorted(Path(__file__).parents[1].rglob("*.py"))
        self._salt = fingerprint(
            [installed_versions(), [source.read_bytes() for source in sources]]
        )

    def _path(self, key: str) -> Path:
        return self.folder / f"{fingerprint([self._salt, key])}.fit"

    def load(self, key: str) -> Any:
        """Give the stored value, or None if it is absent or damaged."""
        try:
            content = self._path(key).read_bytes()
        except FileNotFoundError:
            return None
        checksum, payload = content[:_DIGEST_SIZE], content[_DIGEST_SIZE:]
        return pickle.loads(payload) if checksum == _checksum(key, payload) else None

    def store(self, key: str, value: Any) -> None:
        """Write a value so that a reader sees all of it or none."""
        payload = cloudpickle.dumps(value)
        with replacing(self._path(key)) as scratch:
            scratch.write_bytes(_checksum(key, payload) + payload)


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()
