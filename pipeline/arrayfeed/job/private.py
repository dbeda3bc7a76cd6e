"""Keeping other users out of a run's work. It holds pickles, and loading one can run any code."""

import os
import stat
import tempfile
from contextlib import suppress

from arrayfeed import storage
from arrayfeed.errors import UsageError, to_accept


def check_work_dir(work_dir: str) -> None:
    """With the sticky bit, as on /tmp, nobody can put a folder of theirs in the place of ours."""
    if storage.is_remote(work_dir) or not os.path.isdir(work_dir):
        return
    mode = os.stat(work_dir).st_mode
    if mode & stat.S_IWOTH and not mode & stat.S_ISVTX and _has_permissions(work_dir):
        raise _open_to_others(work_dir, "Run `chmod o-w` on it, or name another `work_dir`.")


def make_private(folder: str) -> None:
    if storage.is_remote(folder):
        return
    os.makedirs(parent := os.path.dirname(folder), exist_ok=True)
    with suppress(FileExistsError):
        os.mkdir(folder, 0o700)
    found = os.lstat(folder)
    is_open = found.st_uid != os.geteuid() or found.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    if is_open and _has_permissions(parent):
        raise _open_to_others(folder, "Delete it, and the run makes a private one.")
    with suppress(OSError):
        os.chmod(folder, stat.S_IMODE(found.st_mode) & ~0o077)


def _has_permissions(folder: str) -> bool:
    """exFAT, and Windows drives under WSL, show one owner and one mode for everything."""
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as probe:
        found = os.stat(probe)
    return found.st_uid == os.geteuid() and not found.st_mode & 0o077


def _open_to_others(folder: str, remedy: str) -> UsageError:
    return UsageError(
        f"Other users can write to {folder}, and could make this run load their code from there. "
        f"{remedy} {to_accept('work_dir')}"
    )
