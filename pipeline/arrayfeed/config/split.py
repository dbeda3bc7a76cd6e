"""The `split` section."""

import datetime
import math
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, StrictInt, model_validator

from arrayfeed.config.base import Name, Section, Value, listed

TRAIN, VAL = "train", "val"
BY_FILE, BY_RECORDING = "file", "recording"
END = "end"
MAX_FOLDS = 1000
_RESERVED = (
    *("all", "record_index", "transform_fn", "metadata", "transformed_metadata"),
    *("pre_transform_feature_stats", "post_transform_feature_stats"),
)


def _check_name(name: str) -> str:
    # A split's name is a folder and part of file names, and TFDS reads `all` as every split.
    if not re.fullmatch(r"[A-Za-z0-9_]+", name) or name in _RESERVED:
        raise ValueError(
            f"{name!r} cannot name a split: use letters, digits and _, "
            f"and none of {', '.join(_RESERVED)}"
        )
    return name


SplitName = Annotated[Name, AfterValidator(_check_name)]
Fraction = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Groups = Annotated[
    tuple[Value, ...],
    Field(min_length=1),
    BeforeValidator(listed, json_schema_input_type=Value | list[Value]),
]


def _check_folds(value: Any) -> Any:
    """A union would report its fault once for each form."""
    if value not in (None, "groups") and not (type(value) is int and 2 <= value <= MAX_FOLDS):
        raise ValueError(f"expected a number from 2 to {MAX_FOLDS}, or `groups`; found {value!r}")
    return value


Folds = Annotated[
    Annotated[int, Field(ge=2, le=MAX_FOLDS)] | Literal["groups"] | None,
    BeforeValidator(_check_folds),
]


def _as_border(value: Any) -> Any:
    """A whole number is a place. Anything else is a time, which is kept as text."""
    if isinstance(value, float | datetime.date) or type(value).__name__ == "datetime64":
        return str(value)
    if not (isinstance(value, str) or (type(value) is int and 0 < value < 2**53)):
        raise ValueError(f"expected a place above 0, a date or `{END}`; found {value!r}")
    return END if str(value).strip().lower() == END else value


Border = Annotated[int | str, BeforeValidator(_as_border, json_schema_input_type=int | float | str)]


class Carve(Section):
    """New splits, each a fraction of a given one: `{from: train, val: 0.1}`."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Fraction] = Field(init=False)

    from_: SplitName = Field(alias="from")
    """The split that they are taken from."""

    @model_validator(mode="after")
    def _check_parts(self) -> Self:
        for name in self.parts:
            _check_name(name)
        if not 0 < sum(self.parts.values()) < 1:
            raise ValueError("name the new splits, with fractions that sum to less than 1")
        return self

    @property
    def parts(self) -> dict[str, float]:
        return self.__pydantic_extra__


class Split(Section):
    """How samples are divided."""

    method: Literal["exact", "stable", "ordered", "given"] | None = None
    """Default: whatever keeps together the samples that belong together.

    `exact` is a seeded random choice, with counts by largest remainder: 0.8 of 1,000 is 800.
    `stable` hashes the file's path below the input's fixed folder and the place in the file, so
    adding files never moves a sample, and the counts are only near the fractions. `ordered` takes
    one split after the other. `given` takes the splits that the input has.
    """
    fractions: dict[SplitName, Fraction] | None = None
    """Each split's share, as in `{train: 0.8, test: 0.2}`. They sum to 1."""
    counts: dict[SplitName, Annotated[StrictInt, Field(gt=0, lt=2**62)]] | None = None
    """Each split's size, in place of `fractions`. The rest is left out. Not with `stable`.

    They count samples, or groups with `group_by`, or the samples of each file or recording with
    `within`. A trial that has fewer keeps their proportions.
    """
    until: dict[SplitName, Border] | None = None
    """The border before which each split ends, in place of `fractions`. The last may be `end`.

    A whole number is a place of every recording, from 0; a gap in time starts that count again.
    `2020-01-01 06:00` is a date in the files' calendar, in UTC if their times have a zone. `"2020"`
    or `12.5` is a time, where those are plain numbers.
    """
    context: Annotated[StrictInt, Field(ge=0)] | None = None
    """So many first places of a window may lie in an earlier split, as a forecast's look-back.

    It goes with `until` or `ordered`.
    """
    within: Literal["recording", "file"] | None = None
    """Each recording or file is divided by itself: its first part is the first split, and so on."""
    group_by: Name | None = None
    """`file`, `recording` or a feature. Each group stays in one split.

    The counts are the nearest possible for a few groups (11 for three splits), and the best that
    swapping finds for more. `stable` hashes the group's name. A feature that is an array groups its
    copies. A feature named `recording` comes before the keyword.
    """
    groups: dict[SplitName, Groups] | None = None
    """The groups of each split, as in `{test: [S03]}`, in place of `fractions`.

    The rest is `train`. A file is named with or without its extension and folders, and its first
    recording like `S03#0`.
    """
    stratify_by: Name | tuple[Name, ...] | None = None
    """A scalar or one-hot feature whose class shares every split keeps. Not with `stable`.

    For a list, each combination is a class. The shares hold to within one sample, and whole groups
    are chosen to come near them.
    """
    allow_overlap: bool | None = None
    """Lets windows that share values land in different splits, and warns how many do.

    Past 32,768 samples, that share is an estimate.
    """
    names: tuple[SplitName, ...] | None = None
    """For `given`: the names that fill `{split}` in `input` or `path`."""
    spelled: dict[SplitName, str] | None = None
    """For `given`: what fills `{split}` if the files have other words: `{train: Tr, test: Te}`.

    One may be empty.
    """
    masks: dict[SplitName, Name] | None = None
    """For `given`, in place of `names`: the feature that is true for each split's samples."""
    carve: Carve | None = None
    """For `given`: new splits, taken out of a given one."""
    folds: Folds = None
    """For cross-validation within `train`: 2 to 1,000, or `groups` for a fold of each group.

    No split may then be named `val`.
    """

    @model_validator(mode="before")
    @classmethod
    def _imply_order(cls, fields: Any) -> Any:
        is_open = isinstance(fields, dict) and not any(
            map(fields.get, ("method", "names", "masks"))
        )
        if is_open and (fields.get("within") or fields.get("until")):
            return {**fields, "method": "ordered"}
        return fields

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.context and (self.method != "ordered" or self.group_by):
            raise ValueError(
                "`context` reaches back across a border, so it needs `until` or `method: ordered`, "
                "and goes with no `group_by`"
            )
        if self.within and (self.method != "ordered" or self.group_by):
            raise ValueError(
                f"`within` divides each {self.within} in order, so it goes with no other `method` "
                "and no `group_by`"
            )
        if self.counts and (self.fractions or self.groups or self.given or self.method == "stable"):
            raise ValueError(
                "`counts` decides the splits' sizes, so it goes with no `fractions`, `groups`, "
                "`names`, `masks` or `method: stable`"
            )
        if self.until:
            self._check_until(list(self.until.values()))
        elif self.method == "given" or self.given or self.spelled:
            self._check_given()
        elif self.carve:
            raise ValueError("`carve` divides a given split: it needs `method: given` and `names`")
        elif self.groups:
            self._check_groups()
        else:
            self._check_fractions()
        if len({name.lower() for name in self.all_names}) < len(self.all_names):
            raise ValueError(f"a split is named twice in {', '.join(self.all_names)}")
        if self.folds:
            self._check_folds()
        return self

    def _check_folds(self) -> None:
        if TRAIN not in self.all_names:
            raise ValueError("`folds` divides the split named `train`, and there is none")
        for name in self.all_names:
            if name.lower() in (VAL, "folds"):
                raise ValueError(
                    f"`folds` makes a `val` for each fold and a folder `folds`, so no split can be "
                    f"named {name!r}. Add its share to `train`, or rename it"
                )
        if self.folds == "groups" and not self.group_by:
            raise ValueError("`folds: groups` needs `group_by`: `file`, `recording` or a feature")

    def _check_until(self, borders: list[int | str]) -> None:
        allowed = {"until", "context", "folds", "allow_overlap", "method"}
        others = [key for key, value in self if value is not None and key not in allowed]
        if others or self.method != "ordered":
            key = others[0] if others else f"method: {self.method}"
            raise ValueError(f"`until` decides every sample's split, so it goes with no `{key}`")
        borders = borders[:-1] if borders[-1] == END else borders
        if END in borders or len(set(map(type, borders))) > 1:
            raise ValueError(f"`until` takes only places or only dates, and `{END}` comes last")
        if not self.until_dates and borders != sorted(set(borders)):
            raise ValueError(f"the places of `until` must rise, and are {borders}")

    def _check_given(self) -> None:
        if bool(self.names) == bool(self.masks):
            raise ValueError(
                "`method: given` needs `names`, such as [train, test], or else `masks`"
            )
        key = "names" if self.names else "masks"
        if self.method not in (None, "given") or self.fractions or self.groups:
            raise ValueError(
                f"`{key}` takes the splits as given, so it goes with no other `method`, "
                "`fractions` or `groups`; use `carve` to add a split"
            )
        for name in (self.spelled or {}).keys() - set(self.names or ()):
            raise ValueError(f"`spelled` has {name!r}, which is not in `names`")
        if self.carve and self.carve.from_ not in self.given:
            raise ValueError(f"`carve` takes from {self.carve.from_!r}, which is not in `{key}`")
        if self.stratify_by and not (self.carve or self.folds):
            raise ValueError("`stratify_by` has nothing to choose in given splits without `carve`")

    def _check_groups(self) -> None:
        if not self.group_by:
            raise ValueError("`groups` needs `group_by`: `file`, `recording` or a feature's name")
        is_stratified = self.stratify_by and not self.folds
        if self.fractions or is_stratified or self.method not in (None, "exact"):
            raise ValueError(
                "`groups` already decides every sample's split, so it goes with no `fractions`, "
                "`stratify_by` or `method`"
            )

    def _check_fractions(self) -> None:
        if not self.shares:
            raise ValueError(
                "give `fractions`, such as {train: 0.8, test: 0.2}, or `counts` or `until`"
            )
        total = math.fsum(self.shares.values())
        if abs(total - 1) > 1e-6:
            raise ValueError(f"the fractions sum to {total:g}, and must sum to 1")
        if self.stratify_by and self.method == "stable":
            raise ValueError(
                "`stable` places each sample alone, so it cannot keep class shares: "
                "drop `stratify_by` or use `method: exact`"
            )
        if self.stratify_by and self.group_by and self.method == "ordered":
            raise ValueError("groups that are taken in order leave `stratify_by` no choice")

    @property
    def given(self) -> tuple[str, ...]:
        """The splits that the input has already."""
        return self.names or tuple(self.masks or ())

    @property
    def all_names(self) -> tuple[str, ...]:
        if self.given:
            return (*self.given, *(self.carve.parts if self.carve else ()))
        if self.groups:
            return tuple(dict.fromkeys([TRAIN, *self.groups]))
        return tuple(self.shares)

    @property
    def shares(self) -> dict[str, float]:
        """The fractions of whatever is divided: everything, or the split that is carved."""
        if self.carve:
            return {self.carve.from_: 1 - math.fsum(self.carve.parts.values()), **self.carve.parts}
        if self.counts:
            return {name: n / sum(self.counts.values()) for name, n in self.counts.items()}
        if self.until:  # Its borders decide the sizes, so these shares are only placeholders.
            return dict.fromkeys(self.until, 1 / len(self.until))
        only_folds = self.folds and not (self.given or self.groups)
        return self.fractions or ({TRAIN: 1.0} if only_folds else {})

    @property
    def until_dates(self) -> bool:
        return any(
            isinstance(border, str) and border != END for border in (self.until or {}).values()
        )

    @property
    def is_open(self) -> bool:
        """Whether there is something to divide, and the config leaves the way to arrayfeed."""
        return len(self.shares) > 1 and self.method in (None, "given") and not self.group_by

    def spelling(self, name: str) -> str:
        return (self.spelled or {}).get(name, name)

    def into_folds(self, count: int) -> Self:
        """The split of `train` whose parts are the folds.

        They get no `context`, since a later fold would then train on an earlier one's targets.
        """
        keys: dict[str, Any] = dict.fromkeys(
            ["counts", "groups", "names", "masks", "spelled", "carve", "folds", "until", "context"]
        )
        keys["fractions"] = {str(fold): 1 / count for fold in range(count)}
        keys["method"] = None if self.given else self.method
        if self.until and not self.until_dates:
            keys["within"] = BY_RECORDING
        return self.model_copy(update=keys)

    @property
    def label_features(self) -> tuple[str, ...]:
        return tuple(listed(self.stratify_by)) if self.stratify_by else ()
