"""Which cut the files' author meant. Of two cuts, the first rule that only one meets decides."""

import math

from arrayfeed.inspection.guess import words
from arrayfeed.inspection.guess.candidates import Candidate
from arrayfeed.inspection.guess.cuts import Cut, Use
from arrayfeed.inspection.guess.file_labels import class_folders

ENOUGH_SAMPLES = 10


def rules_met(cut: Cut, largest_size: int) -> dict[str, bool]:
    lead, axes, others = cut.lead, cut.axes, cut.uses[1:]
    used = sum(use.candidate.size for use in cut.uses)
    are_many = lead.arrays >= ENOUGH_SAMPLES or bool(class_folders(lead.input_))
    are_whole = not axes and are_many and not _is_long(lead)
    # The columns of a table always line up, so in many short tables that says nothing.
    are_clips = lead.input_.is_table and are_many and max(lead.shape) < 256
    has_scalars = any(use.is_scalar and not use.each for use in others) and not are_clips
    lists_channels = bool(axes) and lead.rank > 1 and any(one.is_side for one in cut.along)
    names_samples = cut.axis_says(words.SAMPLE_AXIS)
    is_numpy_stack = axes == (0,) and lead.rank > 2 and not lead.input_.is_matlab
    varying = {n for n, lengths in enumerate(zip(*lead.shapes, strict=True)) if len({*lengths}) > 1}
    return {
        "the format has samples of its own": lead.is_list and not axes,
        "it gives several samples": cut.places >= 2 and (len(axes) < 2 or _are_pixels(cut)),
        "it is about the data, and not its settings": 20 * used >= largest_size,
        "each sample has a label": any(_is_label(use, cut) for use in others),
        "it takes most of the values": 2 * used >= largest_size,
        "the axis is not that of channels": not (lists_channels or cut.axis_says(words.INNER_AXIS)),
        "no other axis varies": not (axes and varying - set(axes)),
        "the file calls it the samples' axis": (names_samples and lead.rank > 2) or _is_sparse(cut),
        "it gives enough samples": cut.places >= ENOUGH_SAMPLES or is_numpy_stack,
        "each of many arrays has a value beside it": are_whole and has_scalars,
        "something else has as many entries": bool(axes and has_scalars) or cut.has_steps,
        "there are many arrays": are_whole and not _is_stack(lead),
        "the axis is that of time, or the cube is a scene": names_samples or len(axes) == 2,
    }


def habits_met(cut: Cut) -> tuple[int, bool, bool]:
    """What is only usual: the largest array, square images, and the format's customary axis."""
    sides = [n for n in cut.uses[0].sample if n > 1]
    is_square = bool(cut.axes) and len(sides) > 1 and sides[0] == sides[1] != cut.lengths[0]
    sizes = {axis: n for axis, n in enumerate(cut.lead.shape) if n > 1} or {0: 1}
    first, longest = min(sizes), max(reversed(sizes), key=sizes.__getitem__)
    if cut.lead.input_.is_matlab:
        usual = max(sizes) if len(sizes) > 2 and longest != first else longest
    else:  # A few long rows are the channels of a recording.
        usual = longest if len(sizes) == 2 and sizes[longest] >= 100 * sizes[first] else first
    return cut.lead.size, is_square, cut.axes == (usual,)


def _is_label(use: Use, cut: Cut) -> bool:
    """It is named so, and is a few values for each sample, or a mask for each of many arrays."""
    one, lead = use.candidate, cut.lead
    if not one.is_label or use.each in ("file", "recording"):
        return False
    if use.axes:
        return use.is_scalar or (one.rank == 2 and 4 * math.prod(use.sample) <= min(cut.lengths))
    is_mask = one.rank > 1 and set(one.shape) <= {1, *lead.shape} and not _is_stack(lead)
    return (use.is_scalar and not _is_long(lead)) or (is_mask and cut.places >= ENOUGH_SAMPLES)


def _is_long(lead: Candidate) -> bool:
    """A recording to cut, where many short arrays are clips that have been cut already."""
    longest = max(lead.shape, default=1)
    is_thin = longest**2 >= 8 * math.prod(lead.shape)
    return is_thin and longest >= (50_000 if lead.arrays >= 100 else 2000)


def _is_stack(lead: Candidate) -> bool:
    """Of many samples, in a few files."""
    *_, second, longest = sorted((1, 1, *lead.shape))
    return lead.arrays < 100 and (lead.rank > 3 or (lead.rank == 3 and longest >= 4 * second >= 32))


def _are_pixels(cut: Cut) -> bool:
    """A scene with a map of its classes, or with as many bands as a spectrometer has."""
    (low, high), [bands] = sorted(cut.lead.shape[axis] for axis in cut.axes), cut.uses[0].sample
    has_bands = low >= 64 and 30 <= bands <= 300 and cut.axes == (0, 1) and bands < high
    is_scene = has_bands or (bands >= 8 and any(u.axes and u.is_scalar for u in cut.others))
    return is_scene and 16 <= low <= high <= 8 * low and cut.lead.arrays < ENOUGH_SAMPLES


def _is_sparse(cut: Cut) -> bool:
    """A sparse matrix that is stored by rows or, as from 10x, by columns that have barcodes."""
    is_by_lines = (cut.lead.first.compressed_axis,) == cut.axes
    return is_by_lines and (cut.axes == (0,) or any(one.name == "barcodes" for one in cut.along))
