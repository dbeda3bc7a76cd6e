"""The output folder: whose files are in it, the state of an unfinished run, and the commit.

All that is not yet part of the dataset lives in its hidden folder `.arrayfeed`.
"""

import json
import os
import posixpath
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from itertools import chain
from typing import Any

from pydantic import BaseModel

from arrayfeed import storage
from arrayfeed.dataset.format.manifest import JOURNAL, MANIFEST, STATE, Manifest, stays_inside
from arrayfeed.errors import DamagedDatasetError, UsageError
from arrayfeed.job.fingerprint import digest
from arrayfeed.job.lock import Hold, locked
from arrayfeed.job.private import make_private
from arrayfeed.stages.errands import Errand, do_errands
from arrayfeed.stages.work_folder import WorkFolder

_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini", ".gitkeep", ".gitignore")
"""What file browsers and git leave in any folder. It is left alone."""
MANY_ERRANDS = 20_000
"""The driver does these in a minute or two. For more, it pays to start a job."""

Moves = dict[str, str]
"""For each file of the finished dataset, by its name there, the staged file or the file itself."""

Delegate = Callable[[list[Errand]], None]
"""Has a cluster's workers do errands."""


@dataclass(frozen=True)
class Unfinished:
    """A run that has begun."""

    fingerprint: dict[str, str]
    config: dict[str, Any]
    work: str
    staged: str
    refused: bool = False
    """It stopped at a fault in the config or input, so the next run is expected to differ."""
    seal: int = 0
    """When the file `seal` was made. Unlike its other times, no copy or archive can set that."""

    @property
    def work_folder(self) -> WorkFolder:
        return WorkFolder(self.work, self.staged)


class _Journal(BaseModel, defer_build=True):
    moves: dict[str, str]
    stale: list[str]


class OutputFolder:
    def __init__(self, path: str) -> None:
        self.path = path
        self.state = storage.join(path, STATE)
        self._run = self._hidden("run.json")
        self._journal = self._hidden(JOURNAL)
        self._seal = self._hidden("seal")
        self.tag = digest(path)[:12]
        self.hold = Hold()

    def manifest(self) -> Manifest | None:
        path = storage.join(self.path, MANIFEST)
        return Manifest.parse(storage.read_bytes(path), self.path) if storage.stat(path) else None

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
        listed = {MANIFEST, *(entry.path for entry in manifest.entries())} if manifest else set()
        for name, _ in self._files():
            base = posixpath.basename(name)
            if not (name in listed or _is_litter(base)):
                cause = "its manifest does not list it" if manifest else f"there is no {MANIFEST}"
                raise UsageError(
                    f"The output folder {self.path} holds {name}, which may not be arrayfeed's "
                    f"to delete: {cause}. Move it away, or name a new or empty folder."
                )

    def damaged_files(self, manifest: Manifest) -> list[str]:
        """Those that are missing or have another size. Only `verify` reads their content."""
        sizes = dict(self._files())
        return [entry.path for entry in manifest.entries() if sizes.get(entry.path) != entry.bytes]

    def _files(self) -> Iterator[tuple[str, int]]:
        """Each one's name and size. The hidden folder may hold millions, and is not listed."""
        below = (
            storage.walk(folder) for folder in storage.folders(self.path) if folder != self.state
        )
        for info in chain(storage.walk(self.path, 0), *below):
            yield storage.relative(info.path, self.path), info.size

    @contextmanager
    def held(self, *, private: bool) -> Iterator[None]:
        """Keep other runs out. Folders that were made for this and stay empty are removed."""
        made = list(_missing_folders(self.path))
        for path in (self.state, self._hidden("lock")):
            if not storage.is_remote(path) and os.path.islink(path):
                raise self._leads_outside(path)
        try:
            if private:
                make_private(self.state)
            with locked(self._hidden("lock"), self.path) as self.hold:
                yield
        finally:
            _remove_if_empty([self.state, *made])

    def unfinished(self) -> Unfinished | None:
        """State that came with a copy of the folder may be a stranger's, and counts as none."""
        try:
            run = Unfinished(**json.loads(storage.read_bytes(self._run)))
            return run if run.seal == self._sealed() else None
        except (FileNotFoundError, ValueError, TypeError):
            return None

    def begin(self, run: Unfinished) -> None:
        self.hold.check()
        if not (storage.is_remote(self._seal) or storage.stat(self._seal)):
            storage.write_bytes(self._seal, b"")
        storage.write_bytes(self._run, json.dumps(asdict(run) | {"seal": self._sealed()}).encode())

    def _sealed(self) -> int:
        return 0 if storage.is_remote(self._seal) else os.lstat(self._seal).st_ctime_ns

    def discard_work(self) -> None:
        for folder in (*self._recorded_work(), *map(self._hidden, ("work", "staged"))):
            self.hold.check()
            storage.remove_tree(folder)
        for info in list(storage.walk(self.state, 0)):
            if info.path.endswith(".partial"):
                storage.remove(info.path)
        storage.remove(self._run)
        if not storage.is_remote(self._seal):
            storage.remove(self._seal)

    def _hidden(self, name: str) -> str:
        return storage.join(self.state, name)

    def _recorded_work(self) -> list[str]:
        """A bucket's state may be a copy of another output's, whose `work_dir` is its own."""
        run = self.unfinished()
        return (
            [run.work] if run and posixpath.basename(run.work).startswith(self._work_name) else []
        )

    def work_folder(self, work_dir: str | None) -> WorkFolder:
        work = storage.join(work_dir or self._hidden("work"), self._work_name)
        return WorkFolder(work, self._hidden("staged"))

    @property
    def _work_name(self) -> str:
        """Each output has its own. It is hidden, in case `work_dir` is within the input."""
        return f"{STATE}-{self.tag}"

    def commit(self, moves: Moves, old: Manifest | None, delegate: Delegate | None) -> None:
        """Write down what is to be done, and do it. From here on, a rerun finishes the commit."""
        staged = {name: storage.relative(path, self.path) for name, path in moves.items()}
        kept = {*staged, *staged.values()}  # An append may give an old shard a longer number.
        stale = [entry.path for entry in old.entries() if entry.path not in kept] if old else []
        staged = {name: path for name, path in staged.items() if path != name}
        self._check_inside([*staged, *staged.values(), *stale])
        journal = json.dumps({"moves": staged, "stale": stale}).encode()
        self.hold.check(ask=True)
        storage.write_bytes(self._journal, journal)
        self.finish_commit(delegate)

    def finish_commit(self, delegate: Delegate | None) -> bool:
        """Carry out the journal, if there is one. Every step can be repeated."""
        if not storage.stat(self._journal):
            return False
        journal = self._read_journal()
        moves = {self._within(name): self._within(path) for name, path in journal.moves.items()}
        manifest = self._within(MANIFEST)
        staged_manifest = moves.pop(manifest)
        if storage.stat(staged_manifest):
            self.hold.check()
            storage.remove(manifest)  # First, so that a mix of two datasets never opens.
            stale = [self._within(name) for name in journal.stale]
            errands: list[Errand] = [(path, None) for path in stale]
            errands += [(source, target) for target, source in moves.items()]
            if delegate and len(errands) >= MANY_ERRANDS:
                work = (file for folder in self._recorded_work() for file in storage.walk(folder))
                delegate([*errands, *((file.path, None) for file in work)])
            else:
                do_errands(errands, self.hold.check)
            parents = {folder for path in stale for folder in _parents(path, self.path)}
            _remove_if_empty(sorted(parents, reverse=True))
            self.hold.check(ask=True)
            storage.move(staged_manifest, manifest)
        self.discard_work()
        self.hold.check()
        storage.remove(self._journal)
        return True

    def _read_journal(self) -> "_Journal":
        try:
            journal = _Journal.model_validate_json(storage.read_bytes(self._journal))
        except ValueError:
            journal = None
        if not journal or MANIFEST not in journal.moves:
            raise DamagedDatasetError(
                f"{self._journal} is damaged. Delete the folder {self.state}, and run again."
            )
        self._check_inside([*journal.moves, *journal.moves.values(), *journal.stale])
        return journal

    def _check_inside(self, names: Sequence[str]) -> None:
        """A dataset may come from anyone, and its folders may be links."""
        for name in names:
            if not stays_inside(name):
                raise self._leads_outside(f"The path {name!r} in {self._journal}")
        for folder in {posixpath.dirname(self._within(name)) for name in names}:
            if not self._holds(folder):
                raise self._leads_outside(folder)

    def _leads_outside(self, subject: str) -> UsageError:
        return UsageError(
            f"{subject} leads out of {self.path}, and a run changes nothing outside its output. "
            f"Replace any link by what it points to, and delete {self.state}."
        )

    def _within(self, name: str) -> str:
        return storage.join(self.path, name)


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
