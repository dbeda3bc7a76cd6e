"""The output folder: whose files are in it, the state of an unfinished run, and the commit.

All that is not yet part of the dataset lives in its hidden folder `.arrayfeed`.
"""

import json
import os
import posixpath
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from typing import Any

from arrayfeed import storage
from arrayfeed.dataset.format.manifest import MANIFEST, STATE, Manifest
from arrayfeed.dataset.format.sources import from_lines
from arrayfeed.errors import UsageError
from arrayfeed.job.fingerprint import digest
from arrayfeed.job.lock import locked
from arrayfeed.stages.work_folder import WorkFolder

_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini", ".gitkeep", ".gitignore")
"""What file browsers and git leave in any folder. It is left alone."""
_THREADS = 16

Moves = dict[str, str]
"""For each file of the finished dataset, by its name there, the staged file or the file itself."""


@dataclass(frozen=True)
class Unfinished:
    """A run that has begun."""

    fingerprint: dict[str, str]
    config: dict[str, Any]
    work: str
    staged: str
    refused: bool = False
    """It stopped at a fault in the config or input, so the next run is expected to differ."""

    @property
    def work_folder(self) -> WorkFolder:
        return WorkFolder(self.work, self.staged)


class OutputFolder:
    def __init__(self, path: str) -> None:
        self.path = path
        self.state = storage.join(path, STATE)
        self._run = storage.join(self.state, "run.json")
        self._journal = storage.join(self.state, "commit.json")

    def manifest(self) -> Manifest | None:
        path = storage.join(self.path, MANIFEST)
        return Manifest.parse(storage.read_bytes(path), self.path) if storage.stat(path) else None

    def listed(self, name: str, kind: Any) -> list[Any]:
        """The entries of one of the dataset's .jsonl files, which it need not have."""
        path = self._within(name)
        return from_lines(storage.read_bytes(path), kind) if storage.stat(path) else []

    def is_settled(self) -> bool:
        """No run is under way here, and none was cut short."""
        return not storage.is_folder(self.state)

    def _holds(self, path: str) -> bool:
        return (storage.real(path) + "/").startswith(storage.real(self.path).rstrip("/") + "/")

    def check_places(self, inputs: Sequence[str], work_dir: str | None) -> None:
        for path, what in ((self.path, "output"), (work_dir or self.path, "`work_dir`")):
            existing = [path, *map(posixpath.dirname, _missing_folders(path))][-1]
            if storage.stat(existing):
                raise UsageError(
                    f"The {what} {path} cannot be a folder, since {existing} is a file."
                )
        for path in filter(self._holds, inputs):
            raise UsageError(
                f"The output folder {self.path} holds the input {path}. "
                "Give the dataset a folder of its own."
            )
        if work_dir and self._holds(work_dir):
            raise UsageError(
                f"`work_dir` is within the output {self.path}. Leave it out, since the work "
                "goes there by default, or name a folder elsewhere."
            )

    def check_only_own_files(self, manifest: Manifest | None) -> None:
        own = {MANIFEST, *(entry.path for entry in manifest.entries())} if manifest else set()
        for info in storage.walk(self.path):
            name = storage.relative(info.path, self.path)
            base = posixpath.basename(name)
            if not (name in own or name.startswith(STATE + "/") or _is_litter(base)):
                cause = "its manifest does not list it" if manifest else f"there is no {MANIFEST}"
                raise UsageError(
                    f"The output folder {self.path} holds {name}, which may not be arrayfeed's "
                    f"to delete: {cause}. Move it away, or name a new or empty folder."
                )

    def damaged_files(self, manifest: Manifest) -> list[str]:
        """Those that are missing or have another size. Only `verify` reads their content."""
        sizes = {storage.relative(i.path, self.path): i.size for i in storage.walk(self.path)}
        return [entry.path for entry in manifest.entries() if sizes.get(entry.path) != entry.bytes]

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other runs out. Folders that were made for this and stay empty are removed."""
        made = list(_missing_folders(self.path))
        try:
            with locked(storage.join(self.state, "lock"), self.path):
                yield
        finally:
            _remove_if_empty([self.state, *made])

    def unfinished(self) -> Unfinished | None:
        try:
            return Unfinished(**json.loads(storage.read_bytes(self._run)))
        except (FileNotFoundError, ValueError, TypeError):
            return None

    def begin(self, run: Unfinished) -> None:
        storage.write_bytes(self._run, json.dumps(asdict(run)).encode())

    def discard_work(self) -> None:
        run = self.unfinished()
        # The state may have been copied here from another output, whose `work_dir` is its own.
        if run and posixpath.basename(run.work).startswith(self._work_name):
            storage.remove_tree(run.work)
        for name in ("work", "staged"):
            storage.remove_tree(storage.join(self.state, name))
        for info in list(storage.walk(self.state, 0)):
            if info.path.endswith(".partial"):
                storage.remove(info.path)
        storage.remove(self._run)

    def work_folder(self, work_dir: str | None) -> WorkFolder:
        work = storage.join(work_dir or storage.join(self.state, "work"), self._work_name)
        return WorkFolder(work, storage.join(self.state, "staged"))

    @property
    def _work_name(self) -> str:
        """Each output has its own. It is hidden, in case `work_dir` is within the input."""
        return f"{STATE}-{digest(self.path)[:12]}"

    def commit(self, moves: Moves, old: Manifest | None) -> None:
        """Write down what is to be done, and do it. From here on, a rerun finishes the commit."""
        stale = [entry.path for entry in old.entries() if entry.path not in moves] if old else []
        staged = {name: storage.relative(path, self.path) for name, path in moves.items()}
        staged = {name: path for name, path in staged.items() if path != name}
        storage.write_bytes(self._journal, json.dumps({"moves": staged, "stale": stale}).encode())
        self.finish_commit()

    def finish_commit(self) -> bool:
        """Carry out the journal, if there is one. Every step can be repeated."""
        if not storage.stat(self._journal):
            return False
        journal = json.loads(storage.read_bytes(self._journal))
        moves = {self._within(name): self._within(path) for name, path in journal["moves"].items()}
        manifest = self._within(MANIFEST)
        staged_manifest = moves.pop(manifest)
        if storage.stat(staged_manifest):
            storage.remove(manifest)  # First, so that a mix of two datasets never opens.
            stale = [self._within(name) for name in journal["stale"]]
            with ThreadPoolExecutor(_THREADS if storage.is_remote(self.path) else 1) as pool:
                list(pool.map(storage.remove, stale))
                list(pool.map(_move_if_staged, moves.values(), moves))
            parents = {folder for path in stale for folder in _parents(path, self.path)}
            _remove_if_empty(sorted(parents, reverse=True))
            storage.move(staged_manifest, manifest)
        self.discard_work()
        storage.remove(self._journal)
        return True

    def _within(self, name: str) -> str:
        return storage.join(self.path, name)


def _move_if_staged(source: str, target: str) -> None:
    if storage.stat(source):
        storage.move(source, target)
    elif not storage.stat(target):
        raise FileNotFoundError(f"{source} is gone before it could become {target}")


def _is_litter(name: str) -> bool:
    return name in _LITTER or name.startswith("._")


def _parents(path: str, top: str) -> Iterator[str]:
    while (path := posixpath.dirname(path)) != top:
        yield path


def _missing_folders(path: str) -> Iterator[str]:
    while not (storage.is_remote(path) or os.path.exists(path)):
        yield path
        path = os.path.dirname(path)


def _remove_if_empty(folders: Sequence[str]) -> None:
    for folder in folders:
        if not storage.is_remote(folder):
            with suppress(OSError):
                os.rmdir(folder)
