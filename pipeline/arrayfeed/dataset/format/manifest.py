"""manifest.json: what a dataset holds, and the size and checksum of each of its files."""

import json
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, ClassVar, Literal, Self

import google_crc32c
from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from arrayfeed.config.locations import locations_in, with_locations
from arrayfeed.dataset.format.meaning import Meaning
from arrayfeed.dataset.format.migrate import migrate
from arrayfeed.dataset.format.relocation import Relocation
from arrayfeed.dataset.format.stretches import StretchLayout
from arrayfeed.encoding import Encoding, encoding_of
from arrayfeed.errors import DamagedDatasetError, UsageError
from arrayfeed.schema import NUMERIC_DTYPES, TEXT, FeatureType, Shape

FORMAT_VERSION = 3

MANIFEST = "manifest.json"
STATISTICS = "statistics.json"
GATHERED, TRAINING = "statistics.bin", "training.bin"
"""The statistics in a form that merges, and those of the `train` that a reused graph came from."""
LEDGER = "ledger.json"
REPORT = "report.html"
SOURCES = "sources.jsonl"
SKIPPED = "skipped.jsonl"
STARTS = "starts.bin"
LINKED = "linked.jsonl"
DATASET_INFO, TFDS_FEATURES = "dataset_info.json", "features.json"
IN_EVERY_DATASET = (MANIFEST, STATISTICS, DATASET_INFO, TFDS_FEATURES)
README = "README.md"
NAMING_INPUTS = (SOURCES, LINKED, SKIPPED, REPORT)
"""The files that name input files, and that a shared copy may lack."""
TRANSFORM_FN = "transform_fn"
ASSETS = f"{TRANSFORM_FN}/assets"
VOCABULARY_PREFIX = "arrayfeed-vocabulary-"
"""Of the assets that the graph does not read, and that are there for tf.Transform's users."""
RAW_SCHEMA = "metadata/schema.pbtxt"
TRANSFORMED_SCHEMA = "transformed_metadata/schema.pbtxt"
ASSET_MAP = "transformed_metadata/asset_map"
"""tf.Transform's index from the names of vocabularies to their assets."""
INDEXES = "record_index"
"""The folder with each shard's record index."""
FOLDS = "folds"
"""The folder with a subfolder for each fold, by its number."""
FOLD_TAGS = f"{FOLDS}/samples.bin"
FOLD_TAG, NO_FOLD = "<u2", 2**16 - 1
"""For each record of `train`, the fold that has it in `val`. With NO_FOLD, no fold uses it."""
LABEL_STEPS = ("vocabulary", "one_hot", "argmax", "threshold")
STATE = ".arrayfeed"
"""The hidden folder of a run that is under way, or was cut short."""
JOURNAL = "commit.json"
"""Within that folder, what a commit that has begun is to move and delete."""

_Count = Annotated[int, Field(ge=0, lt=2**63)]


def stays_inside(path: str) -> bool:
    """Whether a path from the dataset's folder names something within that."""
    return not (path.startswith("/") or ".." in path.split("/") or "://" in path or "\0" in path)


class _ManifestModel(BaseModel):
    # Unknown keys are ignored, so that a later release may add some within a format version.
    model_config = ConfigDict(frozen=True, defer_build=True)


class FileEntry(_ManifestModel):
    path: str
    """Relative to the dataset's folder."""
    bytes: _Count
    checksum: str = Field(pattern="^crc32c:[0-9a-f]{8}$")
    """Of the whole file."""

    @field_validator("path")
    @classmethod
    def _stays_inside(cls, path: str) -> str:
        if not stays_inside(path):
            raise ValueError("a path must stay inside the dataset's folder")
        return path


class Shard(FileEntry):
    count: _Count
    """Of its records."""
    index: FileEntry
    """The shard's record index."""


class SplitEntry(_ManifestModel):
    count: _Count
    """Of its samples."""
    shards: tuple[Shard, ...]
    covers: str | None = None
    """The dates or places of an ordered split, in words."""


class FoldEntry(_ManifestModel):
    train: _Count
    val: _Count
    group: str | None = None
    """The one that it leaves out, under `folds: groups`."""
    covers: str | None = None
    """The dates or places of its `val`, if the folds are ordered."""


class FitEntry(_ManifestModel):
    """The dataset that a graph was fitted for."""

    dataset: str
    config: dict[str, Any]
    raw: dict[str, FeatureType]
    chosen_groups: str | None = None


class LeftOver(_ManifestModel):
    """What windows without `pad` do not reach."""

    MOST_NAMES: ClassVar[int] = 20

    places: _Count = 0
    total: _Count = 0
    """The places of all recordings."""
    small_files: _Count = 0
    """Those that gave no window."""
    small_names: tuple[str, ...] = ()
    """The first of those."""

    def __add__(self, other: "LeftOver") -> "LeftOver":
        return LeftOver(
            places=self.places + other.places,
            total=self.total + other.total,
            small_files=self.small_files + other.small_files,
            small_names=(*self.small_names, *other.small_names)[: self.MOST_NAMES],
        )

    def about_small_files(self) -> str:
        more = self.small_files - len(self.small_names)
        names = ", ".join(self.small_names) + (f" and {more:,} more" if more else "")
        return f"Too small to give a sample: {names}."


class Manifest(_ManifestModel):
    format_version: int = FORMAT_VERSION
    arrayfeed_version: str
    features: dict[str, FeatureType]
    """The records' fields: the `raw` or the `transformed` features, or those of a stretch."""
    encodings: dict[str, Encoding]
    """How the records hold each of those."""
    raw: dict[str, FeatureType]
    """Before steps and `dtype`: what `transform` takes."""
    transformed: dict[str, FeatureType]
    """After steps, `preprocessing_fn` and `dtype`: what `load` gives."""
    store: Literal["transformed", "raw", "recordings"]
    stretches: StretchLayout | None = None
    """Under `store: recordings`, how the samples are cut from the records."""
    places: dict[str, Shape] = {}
    """For each windowed feature, the shape of one place of its arrays in the input."""
    has_graph: bool
    splits: dict[str, SplitEntry]
    split_method: str
    """How the samples were divided, in words."""
    chosen_groups: str | None = None
    """The `group_by` that the run chose, where the config left that open."""
    gaps: int = 0
    """How often a gap in time ended a recording."""
    left_over: LeftOver = LeftOver()
    folds: tuple[FoldEntry, ...] = ()
    fold_method: str | None = None
    fit: FitEntry | None = None
    """Set if the graph is another dataset's."""
    meanings: dict[str, tuple[Meaning, ...]] = {}
    """What the input said about each feature, for each of its paths. Later input must agree."""
    sample: float | None = None
    """The share of the input that a trial run took."""
    skipped_files: int = 0
    skipped_samples: int = 0
    """Bad cells of files that were otherwise read."""
    warnings: tuple[str, ...] = ()
    input_warnings: tuple[str, ...] = ()
    """The warnings that an append keeps, since it does not read the old files again."""
    config: dict[str, Any]
    fingerprint: dict[str, str] = {}
    """Digests of what the dataset was made from, by which a rerun sees that nothing changed."""
    files: tuple[FileEntry, ...] = ()
    """Every file but the shards, their indexes and the manifest."""

    @field_validator("features", "raw", "transformed")
    @classmethod
    def _are_types(cls, types: dict[str, FeatureType]) -> dict[str, FeatureType]:
        for name, kind in types.items():
            sized = all(n is None or n >= 0 for n in kind.shape) and kind.size < 2**31
            if kind.dtype not in (*NUMERIC_DTYPES, TEXT) or not sized:
                raise ValueError(f"feature {name!r} cannot be {kind}")
        return types

    @field_validator("encodings")
    @classmethod
    def _suit_features(
        cls, encodings: dict[str, Encoding], info: ValidationInfo
    ) -> dict[str, Encoding]:
        for name, kind in info.data.get("features", {}).items():
            encoding = encodings.get(name)
            if encoding != encoding_of(kind) and (encoding != "bytes" or kind.is_text):
                raise ValueError(f"feature {name!r} is {kind}, and cannot be held as {encoding}")
        return encodings

    @classmethod
    def parse(cls, content: bytes, folder: str) -> Self:
        try:
            fields = json.loads(content)
            version = fields["format_version"]
            if version > FORMAT_VERSION:
                raise UsageError(
                    f"{folder} has format version {version}, and this arrayfeed reads up to "
                    f"version {FORMAT_VERSION}. Upgrade arrayfeed to open it."
                )
            if version < FORMAT_VERSION:
                migrate(fields)
            return cls.model_validate(fields).relocated(Relocation.to_absolute(folder))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            cause = repr(error)
            if isinstance(error, ValidationError):
                first = error.errors()[0]
                cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
            raise DamagedDatasetError(
                f"{folder}/{MANIFEST} is damaged or is not arrayfeed's ({cause}). "
                "Restore it from a copy, or build the dataset again in a new folder."
            ) from error

    def outside_paths(self) -> list[str]:
        """The paths and patterns that its configs name."""
        of_fit = [self.fit.dataset, *locations_in(self.fit.config)] if self.fit else []
        return [*locations_in(self.config), *of_fit]

    def relocated(self, relocation: Relocation) -> Self:
        """With every path of a file outside the dataset changed."""
        fit = self.fit and self.fit.model_copy(
            update={
                "dataset": relocation.path(self.fit.dataset),
                "config": with_locations(self.fit.config, relocation.path),
            }
        )
        changed = {
            "config": with_locations(self.config, relocation.path),
            "fit": fit,
            "warnings": tuple(map(relocation.text, self.warnings)),
            "input_warnings": tuple(map(relocation.text, self.input_warnings)),
        }
        return self.model_copy(update=changed)

    def serialize(self) -> bytes:
        fields = self.model_dump(mode="json")
        return json.dumps(fields, indent=2, allow_nan=False).encode() + b"\n"

    @property
    def counts(self) -> dict[str, int]:
        return {name: split.count for name, split in self.splits.items()}

    @property
    def stores_raw(self) -> bool:
        return self.store != "transformed"

    @property
    def stored(self) -> dict[str, FeatureType]:
        """The features that a reader gets from the records."""
        return self.raw if self.stretches else self.features

    @property
    def has_function(self) -> bool:
        """Whether the graph holds a preprocessing_fn."""
        return bool((self.fit or self).config.get("preprocessing_fn"))

    @property
    def description(self) -> str:
        return str(self.config.get("description", ""))

    def description_of(self, feature: str) -> str:
        return str(self.feature_config(feature).get("description", ""))

    def lists(self, path: str) -> bool:
        return any(entry.path == path for entry in self.files)

    def feature_config(self, name: str) -> dict[str, Any]:
        return dict(self.config.get("features", {}).get(name) or {})

    def split_option(self, option: str) -> Any:
        return (self.config.get("split") or {}).get(option)

    @property
    def group_by(self) -> str | None:
        """As the config states it, or as the run chose it."""
        return self.split_option("group_by") or self.chosen_groups

    def names_groups(self, feature: str) -> bool:
        """As a mask or `group_by` does: here, or in the dataset that the graph was fitted for."""
        of_fit = self.fit and (self.fit.config["split"].get("group_by") or self.fit.chosen_groups)
        return feature in (self.group_by, of_fit, *(self.split_option("masks") or {}).values())

    def step_names(self, feature: str) -> list[str]:
        steps = self.feature_config(feature).get("steps") or []
        return [step if isinstance(step, str) else next(iter(step)) for step in steps]

    def has_step(self, feature: str, *names: str) -> bool:
        return any(name in names for name in self.step_names(feature))

    def declares_label(self, feature: str) -> bool:
        strata = self.split_option("stratify_by")
        in_strata = feature in strata if isinstance(strata, list) else feature == strata
        return in_strata or self.has_step(feature, *LABEL_STEPS)

    def entries(self) -> Iterator[FileEntry]:
        """Every file of the dataset but the manifest."""
        for split in self.splits.values():
            for shard in split.shards:
                yield shard
                yield shard.index
        yield from self.files


def fold_folder(fold: int) -> str:
    return f"{FOLDS}/{fold}"


def window_counts_path(split: str) -> str:
    """Under `store: recordings`, the file that says how many windows each record has."""
    return f"{INDEXES}/{split}.windows"


def format_checksum(crc: int) -> str:
    return f"crc32c:{crc:08x}"


def describe_file(path: str, chunks: Iterable[bytes]) -> FileEntry:
    crc = size = 0
    for chunk in chunks:
        crc = google_crc32c.extend(crc, chunk)
        size += len(chunk)
    return FileEntry(path=path, bytes=size, checksum=format_checksum(crc))
