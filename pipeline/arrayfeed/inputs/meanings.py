"""Units, axes and labels: what each array's file says of them, and whether all files agree."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from arrayfeed.dataset.format.meaning import AxisMeaning, Kind, Listed, Meaning
from arrayfeed.errors import Check, InputError, UsageError, to_accept
from arrayfeed.inputs.columns import Column, Said
from arrayfeed.inputs.listed import KEPT, in_words, listed_from, values_of
from arrayfeed.schema import TEXT
from arrayfeed.sources.base import Array, Axis, Description
from arrayfeed.sources.decoding import Decoding
from arrayfeed.sources.units import UNCHANGED, TimeScale, are_same_units

_KINDS: dict[Kind, str] = {
    "time": "t time times date dates datetime day days month year hour timestamp since frame",
    "x": "x xc xt nx lon lons long longitude rlon nlon east easting west col cols column",
    "y": "y yc yt ny lat lats latitude rlat nlat north northing south row rows",
    "item": "obs observation sample samples record index id n i j ni nj point points pixel line "
    "scan scanline profile trial epoch event position distance track cell cells ncells member "
    "members ensemble ens realization number",
}
"""The words in the name, role or units of an axis whose labels ordinarily differ by file."""
_UNNAMED = re.compile(r"(phony_)?dim_?\d+|")
_FORECAST_STEPS = {"lead", "leadtime", "period", "forecast"}
_SITES = {"station", "stations", "site", "sites"}
"""Several are channels, like genes. One for each file is a place, like a tile."""
_TRACK_WORDS = ("along", "across", "cross")


def coordinate_of(axis: Axis) -> tuple[Array, Description] | None:
    """The labels along an axis, decoded. Those that cannot be read say nothing."""
    with suppress(InputError):
        if (stored := axis.labels()) and len(stored.shape) == 1:
            labels = Decoding(decode=True).apply(stored, "")
            return labels, labels.descriptions[0]() if labels.descriptions else Description()
    return None


def kind_of(axis: Axis, coordinate: tuple[Array, Description] | None) -> Kind | None:
    texts = [axis.name]
    if coordinate:
        labels, said = coordinate
        marks = " ".join(re.findall(r"since|north|east", said.units.lower()))
        # pandas calls any list of labels an index, also one of genes.
        own_name = re.sub("(?i)index|id$", "", labels.label.rpartition("/")[2])
        texts = [marks, said.role, axis.name, own_name]
    for text in texts:
        words = set(re.findall(r"[a-z]+", text.lower()))
        if words & _FORECAST_STEPS:
            return None
        if words & _SITES and coordinate and coordinate[0].shape == (1,):
            return "item"
        kind = next((kind for kind, pattern in _KINDS.items() if words & {*pattern.split()}), None)
        # In `n_genes` and `channel_index`, the other word says what is counted.
        counts_others = kind == "item" and words - {*_KINDS[kind].split(), *_TRACK_WORDS}
        is_text = kind in ("x", "y") and coordinate and coordinate[0].dtype == TEXT  # A `column`.
        if kind and not (counts_others or is_text):
            return kind
    return None


def is_longitude(kind: Kind | None, said: Description) -> bool:
    return kind == "x" and said.units.lower().startswith("degree")


def names_of(axes: Sequence[AxisMeaning]) -> list[str]:
    """Equal for the same axis under another name, as for `lat` and `latitude`."""
    kinds = [axis.kind for axis in axes]
    return [
        str(axis.kind)
        if axis.kind in ("x", "y", "time") and kinds.count(axis.kind) == 1
        else ("" if _UNNAMED.fullmatch(axis.name) else axis.name.lower())
        for axis in axes
    ]


def meanings_of(array: Array, column: Column, counting: Sequence[int]) -> tuple[Meaning, ...]:
    """One for each of the column's paths, or none. `counting` are the array's sample axes."""
    windowed = counting[-column.window.rank :] if column.window else ()
    packing = None
    if column.decode is False:
        packing = "; ".join(filter(None, (packing.coding for packing in array.packings)))
    may_repack = not any(
        packing.is_ambiguous or packing.numbers_labels for packing in array.packings
    )
    found = []
    for said in (describe() for describe in array.descriptions):
        axes = tuple(
            AxisMeaning(name=axis.name, kind=kind_of(axis, None))
            if number in counting and number not in windowed
            else _axis_meaning(axis, is_windowed=number in windowed)
            for number, axis in enumerate(said.axes)
        )
        found.append(
            Meaning(
                units=said.units,
                calendar=said.calendar,
                axes=axes,
                classes=listed_from([np.array(said.classes, object)]) if said.classes else None,
                packing=packing,
                may_repack=may_repack and packing is not None,
            )
        )
    return tuple(found)


def _axis_meaning(axis: Axis, *, is_windowed: bool) -> AxisMeaning:
    """A window may lie anywhere along its axis, so there only the direction matters."""
    coordinate = coordinate_of(axis)
    kind = kind_of(axis, coordinate) or ("other" if is_windowed else None)
    plain = AxisMeaning(name=axis.name, kind=kind)
    if not coordinate:
        return plain
    array, said = coordinate
    # A vector that only lies along the axis, as a balloon's latitude does, may run any way.
    is_auxiliary = array.label.rpartition("/")[2] != axis.name
    if is_auxiliary and kind_of(Axis(""), coordinate) not in (None, kind_of(axis, None)):
        return plain
    period = 360 if is_longitude(kind, said) else None
    with suppress(InputError):
        labels = listed_from(values_of(array, KEPT if is_windowed else None), period)
        return AxisMeaning(name=axis.name, kind=kind, labels=labels, units=said.units)
    return plain


def check_own_axes(arrays: Sequence[tuple[Said, Sequence[int]]]) -> None:
    """For the columns of one file set, each with its sample axes, which may be negative."""
    counted: dict[str, tuple[str, set[str]]] = {}
    for said, counting in arrays:
        first = said.meanings[0].axes if said.meanings else ()
        for meaning in said.meanings:
            if are_swapped(meaning.axes, first):
                raise UsageError(
                    f"{said.where} stacks arrays with the axes {in_brackets(first)} "
                    f"and {in_brackets(meaning.axes)}. Make them features of their own, and give "
                    f"one `transpose`. {to_accept('axes')}"
                )
        names = names_of(first)
        if len(counting) != 1 or not names or not (lead := names[counting[0] % len(names)]):
            continue
        for other, (where, inner) in counted.items():
            if other != lead and other in names and lead in inner:
                raise UsageError(
                    f"The samples of {said.where} lie along {lead!r}, and those of {where} along "
                    f"{other!r}, though both have both axes. Correct one `sample_axis`. "
                    f"{to_accept('axes')}"
                )
        counted[lead] = said.where, set(names)


def in_brackets(axes: Sequence[AxisMeaning]) -> str:
    return f"({', '.join(axis.name for axis in axes)})"


class Agreement:
    """What is known about one column, which each further array is compared with."""

    def __init__(
        self, column: Column, accept: Collection[Check], known: Sequence[Said] = ()
    ) -> None:
        self._subject = f"feature {column.name!r}" if column.views else "`at`"
        self._accept, self.known = accept, list(known)

    def add(self, found: Said) -> None:
        """Neither of two files that disagree is bad, so `on_error: skip` does not apply."""
        for earlier in self.known:
            if earlier.meanings == found.meanings:
                return
            for ours, theirs in zip(found.meanings, earlier.meanings, strict=False):
                for check, what, (this, other), remedy in _differences(ours, theirs):
                    if check not in self._accept:
                        raise UsageError(
                            f"The {what} of {self._subject} differ: {this} in {found.where}, but "
                            f"{other} in {earlier.where}. {remedy} {to_accept(check)}"
                        )
        if merged([*self.known, found]) != merged(self.known):
            self.known.append(found)


_Difference = tuple[Check, str, tuple[str, str], str]
"""Its check, what differs, the two values in words, and the remedy."""


def _differences(ours: Meaning, theirs: Meaning) -> Iterator[_Difference]:
    scales = [TimeScale.of(meaning.units, meaning.calendar) for meaning in (ours, theirs)]
    if scales[0] and scales[1]:
        if scales[0].conversion(scales[1]) != UNCHANGED:
            one, other = (
                f"{scale.units!r} ({scale.calendar} calendar)" for scale in filter(None, scales)
            )
            yield "units", "times", (one, other), "Save the files with one calendar and unit."
    elif ours.units and theirs.units and not are_same_units(ours.units, theirs.units):
        remedy = "Convert the files to one unit, or do that in a `reader`."
        yield "units", "units", (repr(ours.units), repr(theirs.units)), remedy
    if (
        None not in (ours.packing, theirs.packing)
        and ours.packing != theirs.packing
        and not (ours.may_repack and theirs.may_repack)
    ):
        shown = ours.packing or "no packing", theirs.packing or "none"
        remedy = (
            "Their stored values do not mean the same. Where the attributes mean what NetCDF's "
            "do, build with `decode: true`."
        )
        yield "packing", "packings", shown, remedy
    if ours.classes and theirs.classes and not _start_alike(ours.classes, theirs.classes):
        remedy = "One code would mean two things. Read the names, or save the files alike."
        yield "packing", "classes", in_words(ours.classes, theirs.classes), remedy
    if are_swapped(ours.axes, theirs.axes):
        shown = in_brackets(ours.axes), in_brackets(theirs.axes)
        yield "axes", "axes", shown, "Save the files with their axes in one order."
    elif len(ours.axes) == len(theirs.axes):
        for axis, twin in zip(ours.axes, theirs.axes, strict=True):
            if axis.labels and twin.labels and (how := _mismatch(axis, twin)):
                one, other = in_words(axis.labels, twin.labels)
                shown = f"{one} {axis.units}".strip(), f"{other} {twin.units}".strip()
                remedy = f"{how}, so one place would mean two things. Save the files alike."
                yield "coordinates", f"labels along the axis {axis.name!r}", shown, remedy
    for name in ours.same.keys() & theirs.same.keys():
        if ours.same[name].digest != theirs.same[name].digest:
            remedy = "`same` asks for equal ones. Leave such files out, or convert them."
            shown = in_words(ours.same[name], theirs.same[name])
            yield "same", f"values of {name!r} in the files", shown, remedy


def are_swapped(ours: Sequence[AxisMeaning], theirs: Sequence[AxisMeaning]) -> bool:
    """Whether the axes that both have stand in another order, or in other places."""
    for names in (names_of, lambda axes: [axis.name for axis in axes]):
        these, other = names(ours), names(theirs)
        shared = {name for name in these if name in other and not _UNNAMED.fullmatch(name)}
        if [n for n in these if n in shared] != [n for n in other if n in shared]:
            return True
        if len(these) == len(other) and any(these.index(n) != other.index(n) for n in shared):
            return True
    return False


def _mismatch(axis: AxisMeaning, twin: AxisMeaning) -> str | None:
    ours, theirs = axis.labels, twin.labels
    assert ours and theirs
    if axis.units and twin.units and not (axis.kind or are_same_units(axis.units, twin.units)):
        return "They have other units"
    if ours.digest == theirs.digest:
        return None
    if ours.direction * theirs.direction < 0 and "item" not in (axis.kind, twin.kind):
        return "They run in opposite directions"
    if ours.unordered == theirs.unordered:
        return "They are the same in another order"
    # Sequences of several lengths may each be numbered from the same start.
    is_longer = ours.count != theirs.count and ours.direction and theirs.direction
    is_ordinary = axis.kind or twin.kind or (is_longer and _start_alike(ours, theirs))
    return None if is_ordinary else "They are not the same"


def _start_alike(ours: Listed, theirs: Listed) -> bool:
    if ours.count == theirs.count:
        return ours.digest == theirs.digest
    return all(a == b for a, b in zip(ours.first, theirs.first, strict=False))


def merged(known: Sequence[Said]) -> tuple[Meaning, ...]:
    """All that is known, each part from the first that says it."""
    found: list[Meaning] = []
    for said in known:
        found = [*map(_filled, found, said.meanings), *found[len(said.meanings) :]]
        found += said.meanings[len(found) :]
    return tuple(found)


def _filled(first: Meaning, later: Meaning) -> Meaning:
    axes = first.axes or later.axes
    if len(first.axes) == len(later.axes):
        pairs = zip(first.axes, later.axes, strict=True)
        axes = tuple(
            twin if _known(twin.labels) > _known(axis.labels) else axis for axis, twin in pairs
        )
    scale = first if first.units else later
    same: Mapping[str, Listed] = later.same | first.same
    return first.model_copy(
        update={
            "units": scale.units,
            "calendar": scale.calendar,
            "axes": axes,
            "same": same,
            "classes": max(first.classes, later.classes, key=_known),
        }
    )


def _known(listed: Listed | None) -> int:
    """A longer list shows more to compare with."""
    return len(listed.first) if listed else 0
