"""Join what the survey and the scan found into the table."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from arrayfeed.errors import UsageError
from arrayfeed.inputs.columns import merge_types
from arrayfeed.inputs.survey import Skipped, Survey, nothing_left
from arrayfeed.samples.decode import Decoded
from arrayfeed.samples.spans import Piece
from arrayfeed.samples.spool import Run
from arrayfeed.samples.table import Segment, Table
from arrayfeed.schema import FeatureType


def assemble_table(
    survey: Survey, pieces: Sequence[Piece], decoded: Iterable[Decoded], features: Iterable[str]
) -> tuple[Table, list[Skipped]]:
    """The table of what is left, and what was skipped. `decoded` is in input order."""
    by_unit = defaultdict(list)
    for result in decoded:
        by_unit[result.unit].append(result)
    skipped, segments = list(survey.skipped), list[Segment]()
    raw: dict[str, FeatureType] = {}
    for piece in pieces:
        results = by_unit.pop(piece.unit, [])
        lost = [entry for result in results for entry in result.skipped]
        if whole := [entry for entry in lost if entry.place is None]:
            skipped.append(whole[0])
            continue
        skipped += lost
        if own := list(_segments(survey, piece, results)):
            segments += own
            found = [*_direct_types(survey, piece.unit), *(result.raw for result in results)]
            raw = merge_types([raw, *found])
    skipped.sort(key=lambda entry: entry.unit)
    if not segments:
        raise nothing_left(survey, skipped)
    raw = {name: raw[name] for name in features}
    _check_text(raw)
    return Table(survey.columns, raw, segments, survey.first_indexes), skipped


def _direct_types(survey: Survey, unit: int) -> Iterator[dict[str, FeatureType]]:
    for part, column in zip(survey.parts[unit], survey.columns, strict=True):
        if part.type and part.extent:
            yield column.raw_types(part.type.dtype, part.extent.shape, "")


def _segments(survey: Survey, piece: Piece, results: list[Decoded]) -> Iterator[Segment]:
    """The stretches that every column has."""
    columns = [
        [Run(0, part.count, part.extent)]
        if part.extent
        else [run for result in results for run in result.runs[number]]
        for number, part in enumerate(survey.parts[piece.unit])
    ]
    steps = [column.window_step for column in survey.columns]
    cursors = [0] * len(columns)
    for start, end in piece.ranges:
        while start < end:
            for number, runs in enumerate(columns):
                while cursors[number] < len(runs) and runs[cursors[number]].stop <= start:
                    cursors[number] += 1
                if cursors[number] == len(runs):
                    return
            current = [runs[cursor] for runs, cursor in zip(columns, cursors, strict=True)]
            if (latest := max(run.start for run in current)) > start:
                start = latest
                continue
            stop = min(end, *(run.stop for run in current))
            extents = (
                run.extent.advance((start - run.start) * step)
                for run, step in zip(current, steps, strict=True)
            )
            yield Segment(piece.unit, start, stop - start, tuple(extents))
            start = stop


def _check_text(raw: dict[str, FeatureType]) -> None:
    for name, type_ in raw.items():
        if type_.is_text and type_.varies:
            raise UsageError(
                f"Feature {name!r} has a different number of strings in different samples "
                f"({type_}), and text needs one shape. Choose one string with `take`, or make "
                "each string a sample with `sample_axis`."
            )
