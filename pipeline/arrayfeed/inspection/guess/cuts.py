"""The ways to cut an array into samples, each with all that has as many entries, wherever it is."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from arrayfeed.inspection.guess import words
from arrayfeed.inspection.guess.candidates import Candidate, Place
from arrayfeed.schema import TEXT

LEADS = 8
Axes = tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Use:
    """How an array becomes a feature."""

    candidate: Candidate
    axes: Axes = ()
    each: Literal["recording", "window", "file"] | None = None

    @property
    def sample(self) -> tuple[int, ...]:
        """The shape of one place."""
        return tuple(n for axis, n in enumerate(self.candidate.shape) if axis not in self.axes)

    @property
    def is_scalar(self) -> bool:
        shapes = self.candidate.shapes if self.axes else self.candidate.seen.values()
        return all(n == 1 for s in shapes for axis, n in enumerate(s) if axis not in self.axes)


@dataclass(frozen=True)
class Cut:
    lead: Candidate
    axes: Axes
    """Empty if each of its arrays is one sample."""
    others: tuple[Use, ...] = ()
    where: dict[Candidate, list[object]] = field(default_factory=dict)
    """The values of a field that pick the elements which have the lead."""
    window: int = 0
    """Its size, if the places are steps of a recording."""
    events: Candidate | None = None
    ends: Candidate | None = None
    ids: tuple[Candidate, ...] = ()
    """These and `ends` tell where the recordings within one array end."""
    time: Candidate | None = None

    @property
    def uses(self) -> list[Use]:
        """Links between the samples line up too, and so do the places of a recording."""

        def is_kept(one: Candidate) -> bool:
            only_counts = one.entry.axes or (one.is_whole and one.vector[:1].tolist() in ([0], [1]))
            is_place = one.is_coordinate and (self.window or not self.axes or only_counts)
            is_about = one.is_side and self.lead.rank > 1 and not self.axes and not one.many
            return not (is_place or is_about or one.is_graph or one is self.time)

        return [Use(self.lead, self.axes), *(use for use in self.others if is_kept(use.candidate))]

    @property
    def along(self) -> list[Candidate]:
        """The others that have an entry at each place."""
        return [use.candidate for use in self.others if not use.each]

    @property
    def has_steps(self) -> bool:
        """Some arrays have an entry between each two places, as actions do between states."""
        return not self.events and any(use.each == "window" for use in self.others)

    @property
    def lengths(self) -> list[int]:
        return [math.prod(shape[axis] for axis in self.axes) for shape in self.lead.shapes]

    @property
    def places(self) -> int:
        """About how many there are in all files. Without windows, they are the samples."""
        return self.lead.arrays * sum(self.lengths) // len(self.lengths)

    def axis_says(self, known: frozenset[str]) -> bool:
        """Its name, or that of its coordinate."""
        names = [name for axis, name in enumerate(self.lead.entry.axes) if axis in self.axes]
        names += ["date" if one.is_dates else one.name for one in self.along if one.is_coordinate]
        return len(self.axes) == 1 and any(words.says(name, known) for name in names)


def find_cuts(candidates: Sequence[Candidate]) -> Iterator[Cut]:
    """Of the few largest arrays. Those of the same shapes would give the same cuts."""
    leads: dict[object, Candidate] = {}
    for one in sorted(candidates, key=lambda one: (-one.size, one.is_label)):
        leads.setdefault((one.input_, one.is_element, *one.seen, *one.shapes), one)
    for lead in list(leads.values())[:LEADS]:
        partners = [one for one in candidates if _may_join(one, lead)]
        options = [(), *((axis,) for axis, n in enumerate(lead.shape) if n > 1 or lead.entry.axes)]
        options += [(0, 1), (1, 2)] * (len(lead.shape) == lead.rank == 3 and not lead.entry.axes)
        for axes in options[:2] if lead.input_.is_table else options:
            cut = _joined(Cut(lead, axes), partners)
            # A larger partner leads the same cut.
            if all(one.is_label or one.size <= lead.size for one in cut.along):
                yield cut


def _may_join(one: Candidate, lead: Candidate) -> bool:
    is_part = one.is_element if lead.many else lead.is_element and one.path == lead.entry.path
    pairs = len(one.input_.files) == len(lead.input_.files) and len(one.counts) == len(lead.counts)
    return one is not lead and pairs and not is_part and bool(one.splits) == bool(lead.splits)


def _joined(cut: Cut, partners: Sequence[Candidate]) -> Cut:
    lead, uses = cut.lead, [use for one in partners if (use := _use_of(one, cut))]
    # A target that only some elements have makes those the samples.
    targets = [use.candidate for use in uses if use.is_scalar and use.candidate.gaps and lead.gaps]
    fewer = (set(one.seen) for one in targets if one.first.dtype != TEXT)
    kept = next((some for some in fewer if some < lead.seen.keys()), set(lead.seen))
    uses = [use for use in uses if not use.candidate.gaps or kept <= use.candidate.seen.keys()]
    where = next(_selectors(uses, kept), {}) if lead.gaps else {}
    return replace(cut, others=tuple(uses), where=where)


def _selectors(uses: Sequence[Use], kept: set[Place]) -> Iterator[dict[Candidate, list[object]]]:
    """The fields, such as a type, whose value tells which elements are kept."""
    for one in (use.candidate for use in uses if use.candidate.many and not use.candidate.rank):
        values = {at: value.item() for at, value in one.small.items() if value.size}
        wanted = {value for at, value in values.items() if at in kept}
        if not one.gaps and all((at in kept) == (value in wanted) for at, value in values.items()):
            yield {one: sorted(wanted)}


def _use_of(one: Candidate, cut: Cut) -> Use | None:
    lead = cut.lead
    in_step = (one.many, one.counts) == (lead.many, lead.counts)
    if not one.many and one.rank == 0 and not (in_step and not cut.axes):
        return Use(one, each="file") if one.varies and not one.is_coordinate else None
    if in_step and not cut.axes:
        return Use(one) if one.varies or lead.arrays == 1 else None
    if in_step and (axes := matching_axes(one, cut)):
        return Use(one, axes)
    extra = ((*lead.seen.get(at, ()), 0)[0] - (*shape, 0)[0] for at, shape in one.seen.items())
    is_array = one.rank and not (one.is_coordinate or one.input_.is_table or lead.input_.is_table)
    if in_step and cut.axes == (0,) and is_array and set(extra) == {1}:
        return Use(one, (0,), "window")
    if in_step and one.many and one.rank == 0 and one.varies:
        return Use(one, each="recording")
    if lead.many and not one.many and len(cut.axes) <= 1:  # A value for each element.
        for axis in range(len(one.shape)) if min(lead.counts) > 1 else ():
            if tuple(shape[axis] for shape in one.seen.values()) == lead.counts:
                return Use(one, (axis,), "recording" if cut.axes else None)
    if one.many and not lead.many and len(cut.axes) == 1 and one.varies:
        return Use(one) if one.counts == tuple(s[cut.axes[0]] for s in lead.seen.values()) else None
    return None


def matching_axes(one: Candidate, cut: Cut) -> Axes | None:
    """Those with the lengths of the cut's axes in every array, and with their names, if any."""
    lead, rank, count = cut.lead, len(one.shape), len(cut.axes)
    options = [cut.axes, tuple(axis + rank - len(lead.shape) for axis in cut.axes)]
    if min(one.rank, lead.rank) <= count + 1 or one.entry.axes:
        options += [tuple(range(first, first + count)) for first in range(rank - count + 1)]
    options = [(0,)] * (count == 1) if one.input_.is_table else options
    pairs = [(shape, lead.seen[at]) for at, shape in one.seen.items() if at in lead.seen]

    def lengths(shape: tuple[int, ...], axes: Axes) -> list[int]:
        return [0 if 0 in shape else shape[axis] for axis in axes]

    for axes in (axes for axes in options if pairs and axes[0] >= 0 and axes[-1] < rank):
        named = len(one.entry.axes) == rank and len(lead.entry.axes) == len(lead.shape)
        if named and [one.entry.axes[n] for n in axes] != [lead.entry.axes[n] for n in cut.axes]:
            continue
        if all(lengths(ours, axes) == lengths(theirs, cut.axes) for ours, theirs in pairs):
            return axes
    return None
