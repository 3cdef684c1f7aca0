"""Writing files so that a reader sees all of one or none."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once it is complete.

    As with a plain write, a symbolic link is followed, and a file keeps its permissions and group.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        if path.exists():
            # The old file may be private, so nobody else may read the new one meanwhile.
            scratch.touch(mode=0o600)
        yield scratch
        with suppress(FileNotFoundError):
            _copy_access(path, scratch)
        os.replace(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)


def _copy_access(source: Path, target: Path) -> None:
    # Only a member may choose a group, and some file systems have no permissions to set.
    with suppress(PermissionError):
        if (group := source.stat().st_gid) != target.stat().st_gid:
            shutil.chown(target, group=group)
    with suppress(PermissionError):
        shutil.copymode(source, target)
