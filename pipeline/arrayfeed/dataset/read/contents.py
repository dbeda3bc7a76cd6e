"""What a dataset holds, or one of its folds: each part is read and checked at its first use."""

import io
import json
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from pydantic import TypeAdapter

from arrayfeed.config.split import TRAIN, VAL
from arrayfeed.dataset.format import manifest as names
from arrayfeed.dataset.format.manifest import FileEntry, Manifest
from arrayfeed.dataset.format.migrate import migrate_file
from arrayfeed.dataset.format.relocation import Relocation
from arrayfeed.dataset.format.stretches import WINDOW_COUNT
from arrayfeed.dataset.read import files
from arrayfeed.dataset.read.folder import Folder, damage
from arrayfeed.errors import UsageError
from arrayfeed.installed import require
from arrayfeed.schema import Values
from arrayfeed_transforms import FeatureRecipe, Recipe, StepSpec

if TYPE_CHECKING:
    from arrayfeed.dataset.read.provenance import SourceIndex
    from arrayfeed.dataset.read.readers import SampleReader
    from arrayfeed_transforms.apply import Inverse, Program

_FOLD_PATH = re.compile(rf"(.+)/{names.FOLDS}/([0-9]+)")

_forked_with_tensorflow = False


def _note_fork() -> None:
    global _forked_with_tensorflow
    _forked_with_tensorflow = "tensorflow" in sys.modules


os.register_at_fork(after_in_child=_note_fork)


@dataclass(frozen=True)
class Contents:
    folder: Folder
    manifest: Manifest
    fold: int | None = None
    moved: Relocation | None = None
    """Where the inputs have gone, if not with the dataset."""

    @classmethod
    def of(cls, folder: Folder) -> Self:
        """A fold goes by its subfolder, as in DATASET/folds/0."""
        match = _FOLD_PATH.fullmatch(folder.path)
        if match and not folder.exists(names.MANIFEST):
            whole = type(folder)(match[1])
            if whole.exists(names.MANIFEST):
                return cls.of(whole).of_fold(int(match[2]))
        return cls(folder, files.read_manifest(folder))

    def of_fold(self, fold: int) -> Self:
        if not self.folds:
            advice = "" if self.manifest.folds else " Give its config `split: {folds: 5}`."
            raise UsageError(f"{self.path} has no folds.{advice}")
        if not 0 <= fold < self.folds:
            raise UsageError(f"{self.path} has the folds 0 to {self.folds - 1}, and no {fold}.")
        return type(self)(self.folder, self.manifest, fold)

    def with_inputs_moved(self, moved: Relocation) -> Self:
        return replace(self, manifest=self.manifest.relocated(moved), moved=moved)

    def __reduce__(self) -> tuple[type[Self], tuple[Folder, Manifest, int | None]]:
        return type(self), (self.folder, self.manifest, self.fold)  # A graph cannot be pickled.

    @property
    def path(self) -> str:
        return f"{self.folder.path}/{self._prefix}".removesuffix("/")

    @property
    def folds(self) -> int:
        return len(self.manifest.folds) if self.fold is None else 0

    @property
    def counts(self) -> dict[str, int]:
        if self.fold is None:
            return self.manifest.counts
        entry = self.manifest.folds[self.fold]
        others = {name: n for name, n in self.manifest.counts.items() if name != TRAIN}
        return {TRAIN: entry.train, VAL: entry.val, **others}

    @property
    def _prefix(self) -> str:
        return "" if self.fold is None else f"{names.fold_folder(self.fold)}/"

    def read(self, path: str) -> bytes:
        """One of the small files, in today's format."""
        manifest = self.manifest
        content = files.read_listed(self.folder, manifest, path)
        return migrate_file(path, content, version=manifest.format_version, config=manifest.config)

    def listed(self, path: str, kind: Any) -> list[Any]:
        """The entries of one of the .jsonl files, which a dataset need not have."""
        from arrayfeed.dataset.format.sources import from_lines

        entries = from_lines(self.read(path), kind) if self.manifest.lists(path) else []
        for relocation in filter(None, (Relocation.to_absolute(self.folder.path), self.moved)):
            entries = [entry.relocated(relocation) for entry in entries]
        return entries

    def check_unchanged(self) -> None:
        """For what goes by the dataset's path, and must not find another fit there."""
        if Contents.of(Folder(self.path, self.folder.flags)).graph_files != self.graph_files:
            raise UsageError(
                f"{self.path} has been rebuilt since it was opened. Open it again with "
                "`arrayfeed.open`."
            )

    @cached_property
    def statistics(self) -> dict[str, Any]:
        return dict(json.loads(self.read(self._prefix + names.STATISTICS)))

    @cached_property
    def fitted(self) -> dict[str, list[dict[str, Any]]]:
        """As in the statistics, with the large constants in the place of their pointers."""

        def resolved(value: Any) -> Any:
            if not (isinstance(value, dict) and "file" in value):
                return value
            import numpy as np

            return np.load(io.BytesIO(self.read(self._prefix + value["file"])))[value["key"]]

        return {
            feature: [{key: resolved(value) for key, value in step.items()} for step in steps]
            for feature, steps in self.statistics["fitted"].items()
        }

    @cached_property
    def recipe(self) -> Recipe:
        """The steps of all that the graph was fitted for, without a preprocessing_fn."""
        fit, parse = self.manifest.fit or self.manifest, TypeAdapter(tuple[StepSpec, ...])
        features = {}
        for source in (self.manifest, fit):
            for name, raw in source.raw.items():
                written = source.config.get("features", {}).get(name) or {}
                steps = parse.validate_python(written.get("steps", ()))
                features[name] = FeatureRecipe(raw, steps, written.get("dtype"))
        return Recipe(features)

    @cached_property
    def _graph_prefix(self) -> str:
        """A fold without a graph of its own has the dataset's."""
        folder = f"{self._prefix}{names.TRANSFORM_FN}/"
        return self._prefix if any(e.path.startswith(folder) for e in self.manifest.files) else ""

    @property
    def graph_files(self) -> dict[str, FileEntry]:
        """Those that come from the fit, by their paths within the graph's folder."""
        prefix = self._graph_prefix
        inside = (entry for entry in self.manifest.files if entry.path.startswith(prefix))
        by_name = {entry.path.removeprefix(prefix): entry for entry in inside}
        return {name: entry for name, entry in by_name.items() if _comes_from_fit(name)}

    @property
    def program(self) -> "Program":
        """The steps run from their constants. Only the graph holds a preprocessing_fn."""
        if not self.manifest.has_function:
            return self._steps
        subject = f"The preprocessing_fn of {self.path}"
        require("tensorflow", subject)
        if _forked_with_tensorflow:
            raise UsageError(
                f"{subject} runs in TensorFlow, which hangs in a forked process. Give the "
                'DataLoader multiprocessing_context="spawn" or num_workers=0.'
            )
        return self._graph

    @cached_property
    def _steps(self) -> "Program":
        from arrayfeed_transforms.apply.fitted import from_report

        manifest = self.manifest
        report = self.fitted if manifest.has_graph else {}
        return from_report(report, recipe=self.recipe, raw=manifest.raw, types=manifest.transformed)

    @cached_property
    def _graph(self) -> "Program":
        from arrayfeed_transforms.apply import Graph

        copy = files.local_copy(self.folder, self.manifest, self._graph_prefix + names.TRANSFORM_FN)
        dtypes = {name: kind.dtype for name, kind in self.manifest.transformed.items()}
        return Graph(f"{copy}/{self._graph_prefix}".removesuffix("/"), self.manifest.raw, dtypes)

    @cached_property
    def inverse(self) -> "Inverse":
        from arrayfeed_transforms.apply import Inverse

        return Inverse(self.program)

    def is_too_fine(self, name: str) -> bool:
        """Whether a raw feature's steps need more than float32. Each training step may ask."""
        if name not in self._too_fine:
            from arrayfeed_transforms.apply.rounding import is_too_fine

            splits = self.statistics["splits"]
            described: dict[str, Any] = splits.get(TRAIN) or next(iter(splits.values()), {})
            figures = described.get(name, {}).get("raw", {})
            self._too_fine[name] = is_too_fine(self.program, name, figures)
        return self._too_fine[name]

    @cached_property
    def _too_fine(self) -> dict[str, bool]:
        return {}

    @cached_property
    def sources(self) -> "SourceIndex":
        from arrayfeed.dataset.format.sources import SourceEntry
        from arrayfeed.dataset.read.provenance import SourceIndex

        if not (self.manifest.lists(names.SOURCES) and self.folder.exists(names.SOURCES)):
            raise UsageError(
                f"{self.folder.path} has no {names.SOURCES}, which says where its samples came "
                "from. Copy that file from the original dataset."
            )
        return SourceIndex(self.listed(names.SOURCES, SourceEntry), self.read, self.manifest.config)

    def reader(self, splits: Sequence[str], *, mixed: bool = False) -> "SampleReader":
        """A fold's `train` and `val` are both parts of the stored `train`.

        The caller's order is `mixed` already if it shuffles.
        """
        import numpy as np

        if self.fold is None or not {TRAIN, VAL}.intersection(splits):
            return self._stored_reader(splits, mixed)
        stored = list(dict.fromkeys(TRAIN if name == VAL else name for name in splits))
        reader = self._stored_reader(stored, mixed)
        sizes = [self.manifest.counts[name] for name in stored]
        firsts = dict(zip(stored, np.cumsum([0, *sizes]), strict=False))
        train = firsts[TRAIN] + np.arange(self.manifest.counts[TRAIN])
        written = reader.only(train).as_written() - firsts[TRAIN]
        parts = [
            train[self._is_in_fold(name)[written]]
            if name in (TRAIN, VAL)
            else firsts[name] + np.arange(self.counts[name])
            for name in splits
        ]
        return reader.only(np.concatenate(parts))

    def _stored_reader(self, splits: Sequence[str], mixed: bool) -> "SampleReader":
        from arrayfeed.dataset.read.cutting import WindowReader
        from arrayfeed.dataset.read.shards import SplitReader

        records = SplitReader(self.folder, self.manifest, *splits)
        if not self.manifest.stretches:
            return records
        counts = list(map(self.window_counts, splits))
        return WindowReader(records, self.manifest, counts, mixed=mixed)

    def window_counts(self, split: str) -> Values:
        """For each of a split's stretches."""
        import numpy as np

        path, entry = names.window_counts_path(split), self.manifest.splits[split]
        counts = np.frombuffer(self.read(path), WINDOW_COUNT)
        if (len(counts), counts.sum()) != (sum(shard.count for shard in entry.shards), entry.count):
            problem = f"is altered: its counts are not those of {path}"
            raise damage(self.folder, names.MANIFEST, problem)
        return counts

    def _is_in_fold(self, split: str) -> Values:
        """For each sample of the stored `train`, in the order of the records."""
        import numpy as np

        tags = np.frombuffer(self.read(names.FOLD_TAGS), names.FOLD_TAG)
        in_val = tags == self.fold
        is_in: Values = in_val if split == VAL else ~in_val & (tags != names.NO_FOLD)
        if (len(tags), is_in.sum()) != (self.manifest.counts[TRAIN], self.counts[split]):
            problem = f"is altered: its counts are not those of {names.FOLD_TAGS}"
            raise damage(self.folder, names.MANIFEST, problem)
        return is_in


def _comes_from_fit(name: str) -> bool:
    if name.startswith(f"{names.TRANSFORM_FN}/"):
        return not name.startswith(f"{names.ASSETS}/{names.VOCABULARY_PREFIX}")
    return name in (names.ASSET_MAP, names.TRANSFORMED_SCHEMA)
