"""The ways to cut an array into samples, each with the other arrays that line up with it."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from arrayfeed.cli.inspect.guess import words
from arrayfeed.cli.inspect.guess.candidates import Candidate
from arrayfeed.schema import TEXT

LEADS, LEAST_RECORDING, WIDEST_RECORDING = 6, 256, 512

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
        shapes = (
            self.candidate.shapes if self.axes else (s.shape for s in self.candidate.seen.values())
        )
        return all(
            n == 1 for shape in shapes for axis, n in enumerate(shape) if axis not in self.axes
        )


@dataclass(frozen=True)
class Cut:
    lead: Candidate
    """The array that is cut. The others are used if they have as many values."""
    axes: Axes
    """Empty if each of its arrays is one sample."""
    windowed: int = 0
    """How many of the last axes a window runs along."""
    others: tuple[Use, ...] = ()
    events: Candidate | None = None
    where: dict[Candidate, list[object]] = field(default_factory=dict)
    """The values of a field that pick the elements which have the lead."""
    kept_share: float = 1
    """Of the elements."""
    ends: Candidate | None = None
    ids: tuple[Candidate, ...] = ()
    """These and `ends` tell where the recordings within one array end."""
    time: Candidate | None = None

    @property
    def uses(self) -> tuple[Use, ...]:
        return (Use(self.lead, self.axes), *self.others)

    @property
    def features(self) -> list[Use]:
        """Coordinates and lists of channels line up too, but nobody trains on them."""

        def is_wanted(one: Candidate) -> bool:
            is_about = one.is_coordinate or one.is_graph or (one.is_side and self.lead.rank > 1)
            return one is self.lead or one in (*self.where, *self.ids) or not is_about

        return [use for use in self.uses if is_wanted(use.candidate)]

    @property
    def width(self) -> int:
        """The values in one place of the lead."""
        return math.prod(self.uses[0].sample)

    @property
    def is_table(self) -> bool:
        columns = sum(use.is_scalar and not use.each for use in self.others)
        return self.lead.rank == 1 and columns >= 4

    def axis_says(self, known: frozenset[str]) -> bool:
        return any(words.says(name, known) for name in self.lead.entry.axes[self.axes[0] :][:1])

    def has_coordinate(self, known: frozenset[str]) -> bool:
        others = (use.candidate for use in self.others)
        return any(one.is_coordinate and words.says(one.name, known) for one in others)

    def __str__(self) -> str:
        lead = self.lead.path or self.lead.name
        if not self.axes:
            return f"each {'element' if self.lead.many else 'file'} of {lead} as one sample"
        axes = f"axis {self.axes[0]}" if len(self.axes) == 1 else f"the axes {list(self.axes)}"
        return f"{'windows' if self.windowed else 'samples'} along {axes} of {lead}"

    @property
    def places(self) -> int:
        """About how many there are in all files. Without windows, they are the samples."""
        lengths = [math.prod(shape[axis] for axis in self.axes) for shape in self.lead.shapes]
        return self.lead.arrays * sum(lengths) // len(lengths)

    @property
    def shortest(self) -> int:
        """The least length along the axes that a window runs along, or else along all of them."""
        axes = self.axes[-self.windowed :]
        return min((shape[axis] for shape in self.lead.shapes for axis in axes), default=1)


def find_cuts(candidates: Sequence[Candidate]) -> Iterator[Cut]:
    """Of the few arrays that have the most values."""
    by_weight = sorted(candidates, key=lambda one: (-one.weight, one.is_label))
    leads: dict[object, Candidate] = {}
    for one in by_weight:  # Arrays of the same shapes would give the same cuts.
        if one.weight * 8 >= by_weight[0].weight:
            leads.setdefault((one.input_, one.is_element, *one.seen, *one.shapes), one)
    for lead in list(leads.values())[:LEADS]:
        partners = [one for one in candidates if one is not lead and _may_join(one, lead)]
        for cut in _cuts_of(lead):
            joined = _joined(cut, partners)
            others = (use.candidate for use in joined.others if use.candidate.many == lead.many)
            if all(one.is_label or one.weight <= lead.weight for one in others):  # Else that leads.
                yield joined
            if cut.windowed == 1 and (with_events := _at_events(cut, partners)):
                yield with_events


def _cuts_of(lead: Candidate) -> Iterator[Cut]:
    yield Cut(lead, ())
    shape, names = lead.shape, lead.entry.axes
    for axis, length in enumerate(shape):
        if length > 1 or names:
            yield Cut(lead, (axis,))
        width, cut = math.prod(shape) // length, Cut(lead, (axis,), windowed=1)
        if lead.rank <= 2 and cut.shortest >= LEAST_RECORDING and width <= WIDEST_RECORDING:
            yield cut
    if len(shape) == lead.rank == 3:  # The pixels of a cube.
        yield from (Cut(lead, axes) for axes in ((0, 1), (1, 2)))
    is_map = len(names) == len(shape) > 1 and all(
        words.says(name, words.SPACE_AXIS) for name in names[-2:]
    )
    if is_map and min(shape[-2:]) >= 64:
        yield Cut(lead, tuple(range(len(shape))), windowed=2)


def _may_join(one: Candidate, lead: Candidate) -> bool:
    """Across files, a length that happens to match is not enough."""
    if lead.many and one.is_element:
        return False
    if lead.is_element and one.path == lead.entry.path:
        return False
    if one.input_ is lead.input_:
        return True
    if len(one.input_.files) != len(lead.input_.files) or len(one.counts) != len(lead.counts):
        return False
    both_named = one.path and lead.path and len(lead.input_.files) == 1
    if any(lead.entry.axes) and (one.entry.axes, one.shape) == (lead.entry.axes, lead.shape):
        return True
    is_label = one.is_label or (one.classes and one.rank < lead.rank)
    return bool(
        is_label
        or not (both_named or one.shape == lead.shape)
        or one.says(words.PAIR)
        or lead.says(words.PAIR)
    )


def _joined(cut: Cut, partners: Sequence[Candidate]) -> Cut:
    lead, uses = cut.lead, [use for one in partners if (use := _use_of(one, cut))]
    if not lead.many:
        return replace(cut, others=tuple(use for use in uses if not use.candidate.has_gaps))
    # A target that only some elements have makes those the samples.
    targets = (use.candidate for use in uses if use.is_scalar and use.candidate.has_gaps)
    narrower = (
        set(one.seen) for one in targets if one.dtype != TEXT and one.seen.keys() < lead.seen.keys()
    )
    kept = next(narrower, set(lead.seen)) if lead.has_gaps else set(lead.seen)
    uses = [use for use in uses if not use.candidate.has_gaps or kept <= use.candidate.seen.keys()]
    where = dict(itertools.islice(_selectors(uses, kept), 1)) if lead.has_gaps else {}
    share = len(kept) / (len(lead.seen) + lead.gaps)
    return replace(cut, others=tuple(uses), where=where, kept_share=share)


def _selectors(
    uses: Sequence[Use], kept: set[tuple[int, int]]
) -> Iterator[tuple[Candidate, list[object]]]:
    """The fields, such as a type, whose value tells which elements are kept."""
    for one in (use.candidate for use in uses if use.candidate.many and not use.candidate.rank):
        values = {
            at: s.values.item()
            for at, s in one.seen.items()
            if s.values is not None and s.values.size
        }
        wanted = {value for at, value in values.items() if at in kept}
        if (
            one.classes
            and not one.has_gaps
            and all((at in kept) == (v in wanted) for at, v in values.items())
        ):
            yield one, sorted(wanted)


def _use_of(one: Candidate, cut: Cut) -> Use | None:
    lead = cut.lead
    in_step = (one.many, one.counts) == (lead.many, lead.counts)
    if not one.many and one.rank == 0 and not (in_step and not cut.axes):
        return Use(one, each="file") if one.varies and not one.is_coordinate else None
    if in_step and not cut.axes:
        return Use(one) if one.varies or lead.arrays == 1 else None
    if in_step and (axes := _matching_axes(one, cut)):
        return Use(one, axes)
    if in_step and one.many and one.rank == 0 and one.varies:
        return Use(one, each="recording")
    if lead.many and not one.many and len(cut.axes) <= 1:  # A value for each element.
        for axis in range(len(one.shape)) if min(lead.counts) > 1 else ():
            if tuple(seen.shape[axis] for seen in one.seen.values()) == lead.counts:
                return Use(one, (axis,), "recording" if cut.axes else None)
    if one.many and not lead.many and len(cut.axes) == 1 and not cut.windowed:
        lengths = tuple(seen.shape[cut.axes[0]] for seen in lead.seen.values())
        return Use(one) if one.counts == lengths and one.varies else None
    return None


def _matching_axes(one: Candidate, cut: Cut) -> Axes | None:
    """Those with the lengths of the cut's axes in every array, and with their names, if any."""
    lead, rank, count = cut.lead, len(one.shape), len(cut.axes)
    options = [cut.axes, tuple(axis + rank - len(lead.shape) for axis in cut.axes)]
    if one.rank <= count + 1 or one.entry.axes:
        options += [tuple(range(first, first + count)) for first in range(rank - count + 1)]
    pairs = [(seen.shape, lead.seen[at].shape) for at, seen in one.seen.items() if at in lead.seen]

    def lengths(shape: tuple[int, ...], axes: Axes) -> list[int]:
        return [0 if 0 in shape else shape[axis] for axis in axes]

    for axes in options:
        if not (pairs and axes[0] >= 0 and axes[-1] < rank):
            continue
        named = len(one.entry.axes) == rank and len(lead.entry.axes) == len(lead.shape)
        if named and [one.entry.axes[n] for n in axes] != [lead.entry.axes[n] for n in cut.axes]:
            continue
        if all(lengths(ours, axes) == lengths(theirs, cut.axes) for ours, theirs in pairs):
            return axes
    return None


def _at_events(cut: Cut, partners: Sequence[Candidate]) -> Cut | None:
    """A rising vector of places, and a label for each of them."""
    lead, [axis] = cut.lead, cut.axes
    beside = [
        one
        for one in partners
        if (one.input_, one.counts, one.rank) == (lead.input_, lead.counts, 1)
    ]
    beside = [one for one in beside if not one.has_gaps and one.many == lead.many]
    for events in beside:
        places = events.vector if events.is_rising and events.is_whole else None
        if places is None or lead.has_gaps or not events.says(words.EVENT):
            continue
        longest = max(shape[axis] for shape in lead.shapes)
        if places[0] >= 0 and 8 * len(places) <= places[-1] <= longest:
            along = Cut(events, (events.shape.index(len(places)),))
            found = ((one, _matching_axes(one, along)) for one in beside if one is not events)
            labels = [
                Use(one, axes, "window") for one, axes in found if axes and not one.is_coordinate
            ]
            return replace(cut, others=(*_joined(cut, partners).others, *labels), events=events)
    return None
