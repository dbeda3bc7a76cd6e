"""The prior: all that came before a run, and that the run builds on. A fresh run's is empty."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from arrayfeed import storage
from arrayfeed.config.split import TRAIN
from arrayfeed.dataset.format import manifest as names
from arrayfeed.dataset.format.manifest import FitEntry, LeftOver, Shard
from arrayfeed.dataset.format.meaning import Meaning
from arrayfeed.dataset.format.sources import SkippedEntry, SourceEntry, SourceFile
from arrayfeed.dataset.read.contents import Contents
from arrayfeed.encoding import Encoding
from arrayfeed.inputs.file_sets import FileSet
from arrayfeed.job.fingerprint import digest
from arrayfeed.schema import FeatureType
from arrayfeed.splits.ledger import Ledger
from arrayfeed.stages.work_folder import Written
from arrayfeed_transforms import FeatureRecipe

if TYPE_CHECKING:  # An unchanged rerun is spared this import.
    from arrayfeed.stats.statistics import Statistics


@dataclass(frozen=True, kw_only=True)
class Prior:
    """`reuse_fit` sets the fields from `dataset` to `reused`, and `--append` sets all."""

    dataset: Contents | None = None
    """The dataset whose graph is used in place of fitting one."""
    features: Mapping[str, FeatureRecipe] = field(default_factory=dict)
    """The raw types and steps that the graph was fitted for."""
    meanings: Mapping[str, tuple[Meaning, ...]] = field(default_factory=dict)
    has_function: bool = False
    reused: Contents | None = None
    """What `reuse_fit` names. For an append, that is the dataset which the graph came from."""

    file_sets: frozenset[FileSet] = frozenset()
    """Those that need not be read again."""
    sources: Sequence[SourceEntry] = ()
    skipped: Sequence[SkippedEntry] = ()
    linked: Sequence[SourceFile] = ()
    next_index: int = 0
    ledger: Ledger = field(default_factory=Ledger)
    shards: Mapping[str, Sequence[Shard]] = field(default_factory=dict)
    """By split."""
    counts: Mapping[str, int] = field(default_factory=dict)
    fields: Mapping[str, FeatureType] = field(default_factory=dict)
    encodings: Mapping[str, Encoding] = field(default_factory=dict)
    """The fields and encodings are those of the records, which new records must share."""
    gaps: int = 0
    left_over: LeftOver = field(default_factory=LeftOver)
    input_warnings: Sequence[str] = ()

    @classmethod
    def with_fit_of(cls, dataset: Contents) -> Self:
        return cls(
            dataset=dataset,
            features=dataset.recipe.features,
            meanings=dataset.manifest.meanings,
            has_function=dataset.manifest.has_function,
            reused=dataset,
        )

    @property
    def raw(self) -> dict[str, FeatureType]:
        return {name: feature.raw for name, feature in self.features.items()}

    @property
    def has_samples(self) -> bool:
        return bool(self.shards)

    def graph_files(self, staging: str) -> tuple[str, tuple[Written, ...]]:
        """The graph's folder and files. An append leaves them; `reuse_fit` copies to `staging`."""
        assert self.dataset
        entries, folder = dict(self.dataset.graph_files), staging
        if self.has_samples:
            folder = self.dataset.path
            for fold in map(self.dataset.of_fold, range(self.dataset.folds)):
                entries |= {entry.path: entry for entry in fold.graph_files.values()}
        files = []
        for name, entry in entries.items():
            content, path = self.dataset.read(entry.path), storage.join(folder, name)
            if folder == staging:
                storage.write_bytes(path, content)
            files.append(Written(path, entry.bytes, entry.checksum))
        return folder, tuple(files)

    def about_samples(self, name: str) -> bytes:
        """For an append, the dataset's file of this name. Otherwise it is empty."""
        if self.dataset and self.has_samples and self.dataset.manifest.lists(name):
            return self.dataset.read(name)
        return b""

    def statistics(self) -> "Statistics":
        from arrayfeed.stats.saved import load_statistics
        from arrayfeed.stats.statistics import Statistics

        content = self.about_samples(names.GATHERED)
        return load_statistics(content) if content else Statistics()

    @property
    def fit_entry(self) -> FitEntry | None:
        return fit_entry(self.reused) if self.reused else None

    def training_statistics(self) -> "Statistics | None":
        """Of the samples that a reused graph was fitted on, if its dataset has kept them."""
        from arrayfeed.stats.feature_stats import FeatureStats
        from arrayfeed.stats.saved import load_statistics

        if not (reused := self.reused):
            return None
        if reused.manifest.lists(names.TRAINING):
            return load_statistics(reused.read(names.TRAINING))
        was_fitted = not reused.manifest.fit and TRAIN in reused.counts
        if not (was_fitted and reused.manifest.lists(names.GATHERED)):
            return None
        training = load_statistics(reused.read(names.GATHERED)).only(TRAIN)
        for split, name, form in training.features:
            # A fold's transformed values were measured with the whole dataset's constants.
            if form == "transformed" and reused.fold is not None:
                training.features[split, name, form] = FeatureStats()
        return training


def fit_entry(dataset: Contents) -> FitEntry:
    """The dataset that its graph was fitted for, which may be itself."""
    manifest = dataset.manifest
    return manifest.fit or FitEntry(
        dataset=dataset.path,
        config=manifest.config,
        raw=manifest.raw,
        chosen_groups=manifest.chosen_groups,
    )


def fit_digest(dataset: Contents, *, with_graph: bool) -> str:
    """Equal for a dataset and those that reuse its fit, which may not have needed its graph."""
    files = sorted(dataset.graph_files.items()) if with_graph else ()
    checksums = [file.checksum for name, file in files if name.startswith(f"{names.TRANSFORM_FN}/")]
    entry = fit_entry(dataset)
    features = entry.config["features"]
    fitted = [
        [name, str(raw), features[name].get("steps"), features[name].get("dtype")]
        for name, raw in entry.raw.items()
    ]
    return digest([checksums, fitted])
