"""The config's top level, and the checks that span its sections."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, StrictInt, model_validator

from arrayfeed.config.base import (
    SPLIT_PLACEHOLDER,
    Bound,
    Decode,
    Description,
    Location,
    Locations,
    Name,
    Section,
    Value,
    listed,
)
from arrayfeed.config.feature import Feature, SampleAxis
from arrayfeed.config.function import Function
from arrayfeed.config.recordings import NO_TIME, Boundaries
from arrayfeed.config.split import BY_FILE, BY_RECORDING, TRAIN, Split
from arrayfeed.config.window import Window
from arrayfeed.errors import Check
from arrayfeed.schema import FeatureType
from arrayfeed_transforms import FeatureRecipe
from arrayfeed_transforms.defaults import settled_steps
from arrayfeed_transforms.steps.base import FittedStep

Accepted = Annotated[
    tuple[Check, ...], BeforeValidator(listed, json_schema_input_type=Check | list[Check])
]


def _check_feature_name(name: str) -> str:
    if "/" in name or name in ("_index", "_split"):
        raise ValueError(f"{name!r} cannot name a feature: records reserve /, _index and _split")
    return name


FeatureName = Annotated[Name, AfterValidator(_check_feature_name)]
FeatureOrNothing = Annotated[
    Feature, BeforeValidator(lambda value: value or {}, json_schema_input_type=Feature | None)
]


class Condition(Section):
    """What a feature's raw value must satisfy for its sample to be kept."""

    of: Literal["mean", "min", "max", "range", "missing_share"] | None = None
    """For an array, the figure of each sample that is judged.

    `missing_share` is the share of NaN and infinities. The others leave out NaN, take the magnitude
    of complex numbers, and count a window's padding.
    """
    min: Bound | None = None
    """The least value that is kept. NaN satisfies no bound.

    Integers of any size are compared exactly. A decimal means the nearest value of the feature's
    type, so `min: 0.1` keeps a float32 0.1.
    """
    max: Bound | None = None
    """The greatest value that is kept."""
    in_: Annotated[tuple[Value, ...], BeforeValidator(listed)] | None = Field(None, alias="in")
    """The values that are kept. One that no sample has is warned about."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min is None and self.max is None and not self.in_:
            raise ValueError("give `min`, `max` or `in`")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"`min` ({self.min}) is above `max` ({self.max})")
        return self


class Config(Section):
    """What to read, how to cut and split it, and where the dataset goes."""

    description: Description = None
    """What the dataset is. It appears in the dataset's README, its report, `info` and TFDS."""
    input: Locations | None = None
    """A file, folder or glob, or a list of them: local, gs:// or s3://."""
    output: Location
    """The dataset's folder."""
    features: dict[FeatureName, FeatureOrNothing] = Field(min_length=1)
    """What each sample holds, by the name that it will have."""
    split: Split = Field(default_factory=lambda: Split(fractions={TRAIN: 1}))
    """How the samples are divided. Default: all are `train`."""
    seed: StrictInt = Field(0, ge=0, lt=2**63)
    """For the splits, the shuffle and `--sample`."""
    shuffle: bool = True
    """`false` stores the samples in input order."""
    on_error: Literal["fail", "skip"] = "fail"
    """`skip` leaves out bad files and cells, and lists them in the dataset's `skipped.jsonl`."""
    store: Literal["transformed", "raw", "recordings"] = "transformed"
    """What the records hold.

    `raw` keeps the source's type, and the steps run while you read. `recordings` also stores
    overlapping windows once, and cuts them while you read.
    """
    allow_pickle: bool = False
    """Read NumPy object arrays, which can run code."""
    header: StrictBool | None = None
    """Whether the first row of an input table names its columns. Default: as it looks."""
    sample_axis: SampleAxis = None
    """The default for every feature."""
    decode: Decode = None
    """The default for every feature."""
    same: Annotated[
        tuple[Name, ...] | None, BeforeValidator(listed, json_schema_input_type=str | list[str])
    ] = None
    """Variables or attributes that must be equal in all files, such as a sampling rate."""
    accept: Accepted = ()
    """Checks whose refusals are let through. Each refusal names its own."""
    where: dict[Name, Condition] = Field(default_factory=dict)
    """A condition for each of some features. Only samples that satisfy all are kept."""
    window: Window | None = None
    """Cuts samples out of longer arrays, as windows, patches or epochs."""
    time: Name | None = None
    """The path of a vector with the time of each place, or `none` to ignore time.

    Default: the time coordinate of a sample axis, if the files have one.
    """
    recordings: Boundaries | None = None
    """Where recordings end, if several are stored end to end."""
    reader: Function = None
    """`file.py:function`, or a function: it takes a path, and gives a dict for each recording."""
    preprocessing_fn: Function = None
    """`file.py:function`, or a function: your own tf.Transform code, which runs after the steps."""
    reuse_fit: Location | None = None
    """A dataset, whose steps and fitted constants are used in place of a fit."""
    work_dir: Location | None = None
    """Where intermediate files go. Default: inside the output folder."""
    shard_mb: float = Field(64, gt=0, le=2**16)
    """Megabytes that one task shuffles in memory and writes, over one shard of each split."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not any(feature.is_cut for feature in self.features.values()):
            raise ValueError(
                "every feature has `from` or `each`; at least one must read an array that samples "
                "are cut from"
            )
        masks = (self.split.masks or {}).values()
        for name in filter(
            None, [*self.where, self.group_feature, *self.split.label_features, *masks]
        ):
            if name not in self.features:
                raise ValueError(
                    f"`{'where' if name in self.where else 'split'}` names {name!r}, which is not "
                    f"a feature. The features are {', '.join(self.features)}"
                )
        if self.split.group_by == BY_FILE and BY_FILE in self.features:
            raise ValueError("`group_by: file` is ambiguous beside a feature `file`: rename that")
        for name, feature in self.features.items():
            if feature.each == "window" and not self.window:
                raise ValueError(f"feature {name!r} has `each: window`, and there is no `window`")
            if feature.indices and self.window:
                raise ValueError(f"feature {name!r} has `indices`, which cannot list windows")
            if self.reader and getattr(feature.from_, "attribute", None):
                raise ValueError(
                    f"feature {name!r} takes an attribute, and only the `reader` opens the files. "
                    "Let it give that value too"
                )
        if self.reuse_fit and self.split.folds:
            raise ValueError("`folds` fits each fold, and `reuse_fit` fits nothing. Drop one")
        for name in ("_lengths", "_runs") if self.stores_stretches else ():
            if name in self.features:
                raise ValueError(f"`store: recordings` reserves the name {name!r}. Rename it")
        self._check_placeholders()
        self._check_context()
        if self.window and self.window.overlaps and (leak := self.leak(self.split)):
            raise ValueError(leak)
        return self

    def _check_context(self) -> None:
        context, size = self.split.context, self.window.sizes[0] if self.window else 0
        if context and context >= size:
            found = f"a window has only {size:,}" if size else "there is no `window`"
            raise ValueError(
                f"`context` lets a window's first {context:,} places lie in an earlier split, and "
                f"{found}. Give it the length of the look-back alone"
            )

    def _check_placeholders(self) -> None:
        for name, feature in self.features.items():
            texts = [*self.inputs_of(name), *feature.paths, feature.table or ""]
            varies = any(SPLIT_PLACEHOLDER in text for text in texts)
            if varies and not self.split.names:
                raise ValueError("{split} needs `split: {method: given, names: [...]}`")
            if len(self.split.names or ()) > 1 and not (varies or feature.from_):
                raise ValueError(
                    f"feature {name!r} has {{split}} in neither its `input` nor its `path`, "
                    "so every given split would hold the same samples"
                )

    def leak(self, split: Split) -> str | None:
        """Why a split cannot keep overlapping windows apart, if so."""
        if (len(split.all_names) == 1 and not split.folds) or split.allow_overlap:
            return None
        constant = {n for n, f in self.features.items() if f.from_ or f.each == "recording"}
        if self.group_feature and self.group_feature not in constant:
            cause = f"`group_by: {self.group_feature}` can change within a recording"
        elif split.group_by:
            return None
        elif not constant.issuperset((split.masks or {}).values()):
            cause = "`masks` can change within a recording"
        elif split.method in ("exact", "stable"):
            cause = f"`method: {split.method}` places each window alone"
        elif split.method == "ordered" and not constant.issuperset(split.label_features):
            cause = "`stratify_by` divides each class at another place"
        else:
            return None
        return (
            f"this split would leak: the windows overlap and {cause}, so the same values would "
            "be in two splits. Use `group_by: file` or `recording`, a group feature with `from` "
            "or `each: recording`, or `method: ordered` alone. `allow_overlap: true` accepts the "
            "leak"
        )

    @property
    def group_feature(self) -> str | None:
        name = self.split.group_by
        is_keyword = name in (BY_FILE, BY_RECORDING) and name not in self.features
        return None if is_keyword else name

    @property
    def has_graph(self) -> bool:
        return bool(self.preprocessing_fn) or any(f.steps for f in self.features.values())

    @property
    def stores_raw(self) -> bool:
        """Folds have constants of their own, so they share the raw samples."""
        return self.store != "transformed" or bool(self.split.folds)

    @property
    def stores_stretches(self) -> bool:
        """Without a window there is nothing to cut, and `recordings` is the same as `raw`."""
        return self.store == "recordings" and bool(self.window)

    @property
    def fits(self) -> bool:
        """Whether a run learns anything from the training split."""
        chains = [feature.steps for feature in self.features.values()]
        learns = any(
            isinstance(step, FittedStep) and step.needs_fit(steps[:n])
            for steps in chains
            for n, step in enumerate(steps)
        )
        return not self.reuse_fit and (learns or bool(self.preprocessing_fn))

    @property
    def tables(self) -> list[str]:
        """The label table of each feature that has one, or with {split}, one for each split."""
        spellings = list(map(self.split.spelling, self.split.names or ()))
        tables = filter(None, (feature.table for feature in self.features.values()))
        return [
            table.replace(SPLIT_PLACEHOLDER, spelling)
            for table in tables
            for spelling in (spellings if SPLIT_PLACEHOLDER in table else [""])
        ]

    @property
    def event_paths(self) -> tuple[str, ...]:
        return (self.window.at.path,) if self.window and self.window.at else ()

    @property
    def time_path(self) -> str | None:
        return None if self.time == NO_TIME else self.time

    @property
    def boundary_paths(self) -> tuple[str, ...]:
        """The vectors that tell where recordings end."""
        stated = self.recordings.paths if self.recordings else ()
        return (*stated, *([self.time_path] if self.time_path else []))

    @property
    def cutting_paths(self) -> tuple[str, ...]:
        """The arrays that decide where samples lie, and need not be features."""
        return (*self.event_paths, *self.boundary_paths)

    @property
    def windowed_paths(self) -> set[str]:
        """Those under which a list in `arrays=` has an array for each recording."""
        unlabelled = (feature for feature in self.features.values() if feature.each != "recording")
        paths = {path for feature in unlabelled if not feature.from_ for path in feature.paths}
        return {*paths, *self.cutting_paths} if self.window else set()

    def axis_of(self, feature: str) -> SampleAxis:
        stated = self.features[feature].sample_axis
        return self.sample_axis if stated is None else stated

    def decode_of(self, feature: str) -> Decode:
        stated = self.features[feature].decode
        return self.decode if stated is None else stated

    def inputs_of(self, feature: str) -> tuple[str, ...]:
        """A feature's file patterns; empty where `arrays=` stands in for them."""
        stated = self.features[feature]
        if stated.from_ and not (stated.input or self.input):
            return self.inputs_of(next(n for n, f in self.features.items() if not f.from_))
        return stated.input or self.input or ()

    def settled(self, raw: Mapping[str, FeatureType]) -> Self:
        """With the options of steps that follow from the raw types, such as `axis`, written out."""
        features = dict(self.features)
        for name, feature in self.features.items():
            if name in raw and feature.steps:
                along = feature.window_axes(self.window, raw[name].shape)
                recipe = FeatureRecipe(raw[name], feature.steps)
                is_padded = bool(self.window and self.window.pad and feature.is_cut)
                steps = settled_steps(name, recipe, along, is_padded=is_padded)
                features[name] = feature.model_copy(update={"steps": steps})
        return self.model_copy(update={"features": features})

    def resolved(self) -> dict[str, Any]:
        """As the manifest holds it: plain JSON, with the defaults filled in."""
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)
