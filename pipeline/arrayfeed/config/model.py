"""The config's top level, and the checks that span its sections."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictInt, model_validator

from arrayfeed.config.base import (
    SPLIT_PLACEHOLDER,
    Location,
    Locations,
    Name,
    Section,
    Value,
    listed,
)
from arrayfeed.config.feature import Feature, SampleAxis
from arrayfeed.config.split import BY_FILE, TRAIN, Split

Bound = StrictInt | Annotated[float, Field(allow_inf_nan=False)]


def _check_feature_name(name: str) -> str:
    if "/" in name or name in ("_index", "_split"):
        raise ValueError(f"{name!r} cannot name a feature: records reserve /, _index and _split")
    return name


FeatureName = Annotated[Name, AfterValidator(_check_feature_name)]
FeatureOrNothing = Annotated[
    Feature, BeforeValidator(lambda value: value or {}, json_schema_input_type=Feature | None)
]


class Condition(Section):
    """What a scalar feature's raw value must satisfy. The bounds are included."""

    min: Bound | None = None
    max: Bound | None = None
    in_: Annotated[tuple[Value, ...], BeforeValidator(listed)] | None = Field(None, alias="in")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min is None and self.max is None and not self.in_:
            raise ValueError("give `min`, `max` or `in`")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"`min` ({self.min}) is above `max` ({self.max})")
        return self


class Window(Section):
    """Each sample is a run of consecutive places along `sample_axis`."""

    size: StrictInt = Field(gt=0)
    stride: StrictInt | None = Field(None, gt=0)
    """Places from one window's start to the next. Default: `size`."""

    @property
    def step(self) -> int:
        return self.stride or self.size

    @property
    def reach(self) -> int:
        """How many of the following windows share a place with each window."""
        return (self.size - 1) // self.step


class Config(Section):
    """An arrayfeed config."""

    input: Locations | None = None
    """A file, folder or glob, or a list of them: local, gs:// or s3://."""
    output: Location
    """The dataset's folder. Relative paths start at the config's folder."""
    features: dict[FeatureName, FeatureOrNothing] = Field(min_length=1)
    split: Split = Field(default_factory=lambda: Split(fractions={TRAIN: 1}))
    seed: StrictInt = Field(0, ge=0, lt=2**63)
    shuffle: bool = True
    """False keeps input order."""
    on_error: Literal["fail", "skip"] = "fail"
    """`skip` leaves out bad files and cells, and records them."""
    store: Literal["transformed", "raw"] = "transformed"
    """`raw` keeps the source's type on disk and applies the steps in `load`."""
    allow_pickle: bool = False
    """Read NumPy object arrays, which can run code."""
    sample_axis: SampleAxis = None
    """A default for every feature."""
    where: dict[Name, Condition] = Field(default_factory=dict)
    """Keep samples by their raw scalar features."""
    window: Window | None = None
    preprocessing_fn: Annotated[str, Field(pattern=r"^.+\.py:\w+$")] | None = None
    """`file.py:function`: a tf.Transform function that runs after the steps."""
    work_dir: Location | None = None
    """Where intermediate files go. Default: inside the output folder."""
    shard_mb: float = Field(64, gt=0, le=2**16)
    """Megabytes that one task shuffles in memory and writes, over one shard of each split."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if all(feature.from_ for feature in self.features.values()):
            raise ValueError("every feature has `from`; at least one must read an array")
        for name in [*self.where, *self.split.key_features]:
            if name not in self.features:
                raise ValueError(
                    f"`{'where' if name in self.where else 'split'}` names {name!r}, which is not "
                    f"a feature. The features are {', '.join(self.features)}"
                )
        if self.split.group_by == BY_FILE and BY_FILE in self.features:
            raise ValueError("`group_by: file` is ambiguous beside a feature `file`: rename that")
        self._check_placeholders()
        self._check_overlap()
        return self

    def _check_placeholders(self) -> None:
        for name, feature in self.features.items():
            texts = [*self.inputs_of(name), feature.variable or ""]
            varies = any(SPLIT_PLACEHOLDER in text for text in texts)
            if varies and not self.split.names:
                raise ValueError("{split} needs `split: {method: given, names: [...]}`")
            if self.split.names and len(self.split.names) > 1 and not (varies or feature.from_):
                raise ValueError(
                    f"feature {name!r} has {{split}} in neither its `input` nor its `path`, "
                    "so every given split would hold the same samples"
                )

    def _check_overlap(self) -> None:
        split = self.split
        if not self.windows_overlap or len(split.all_names) == 1:
            return
        if split.group_feature and not self.features[split.group_feature].from_:
            cause = f"`group_by: {split.group_feature}` can change within a recording"
        elif not split.group_by and split.method in ("exact", "stable"):
            cause = f"`method: {split.method}` places each window alone"
        elif not split.group_by and split.method == "ordered" and split.stratify_by:
            cause = "`stratify_by` divides each class at another place"
        else:
            return
        raise ValueError(
            f"this split would leak: the windows overlap and {cause}, so the same values would "
            "be in two splits. Use `group_by: file`, a group feature with `from`, "
            "or `method: ordered` alone"
        )

    @property
    def has_graph(self) -> bool:
        return bool(self.preprocessing_fn) or any(f.steps for f in self.features.values())

    @property
    def windows_overlap(self) -> bool:
        return bool(self.window and self.window.reach)

    @property
    def windowed_paths(self) -> set[str | None]:
        return {feature.path for feature in self.features.values() if self.window}

    def inputs_of(self, feature: str) -> tuple[str, ...]:
        """A feature's file patterns; empty where `arrays=` stands in for them."""
        own = self.features[feature]
        if own.from_ and not (own.input or self.input):
            return self.inputs_of(next(n for n, f in self.features.items() if not f.from_))
        return own.input or self.input or ()

    def resolved(self) -> dict[str, Any]:
        """As the manifest holds it: plain JSON, with the defaults filled in."""
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)
