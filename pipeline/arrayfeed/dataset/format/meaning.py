"""What an input says that an array's values stand for, in the form that the manifest keeps."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Kind = Literal["x", "y", "time", "item", "other"]


class _MeaningModel(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Listed(_MeaningModel):
    """A list of numbers or texts, of any length, as far as it is needed to tell it from another."""

    count: int
    first: tuple[str, ...]
    """Its first items, as messages show them."""
    digest: str
    unordered: str
    """A digest that is the same for its items in any order."""
    direction: Literal[-1, 0, 1] = 0
    """Whether most of its numbers fall or rise."""


class AxisMeaning(_MeaningModel):
    name: str = ""
    kind: Kind | None = None
    """Set if its labels say where or when a sample is, or which one, and so differ by file."""
    labels: Listed | None = None
    units: str = ""
    """Of the labels."""


class Meaning(_MeaningModel):
    """Whatever is empty here is not known, and agrees with anything."""

    units: str = ""
    calendar: str = ""
    axes: tuple[AxisMeaning, ...] = ()
    """Of the array in its file, with the axes that count samples."""
    packing: str | None = None
    """The scale and offset of values that are read as they are stored."""
    may_repack: bool = False
    """Other packings are no fault: the config has declined a standard one, to get the counts."""
    classes: Listed | None = None
    """The names that its codes stand for."""
    same: dict[str, Listed] = {}
    """What the array's file has under each name in the config's `same`."""
