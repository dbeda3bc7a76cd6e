"""Having all of a column's files decode to one type, and their times to one scale."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from arrayfeed.dataset.format.meaning import Meaning
from arrayfeed.inputs.column_info import ColumnInfo
from arrayfeed.inputs.columns import Column
from arrayfeed.schema import FeatureType
from arrayfeed.sources.base import Wanted
from arrayfeed.sources.decoding import is_number
from arrayfeed.sources.units import TimeScale


def like_earlier(column: Column, meanings: Sequence[Meaning]) -> Column:
    """With the type and the times' scale of the dataset that new files are read for."""
    dtype = next((kind.dtype for kind in column.expected.values() if is_number(kind.dtype)), None)
    return _with(column, [meanings], dtype, _wanted_by(column.expected.values()))


def _wanted_by(types: Iterable[FeatureType]) -> Wanted | None:
    return next(("text" if kind.is_text else "numbers" for kind in types), None)


def in_common(
    column: Column, files: Sequence[tuple[ColumnInfo, Sequence[Meaning]]]
) -> tuple[Column, bool]:
    """With the first file's scale, and a type that holds the values of all.

    Also tells whether that changes how any of the files is read.
    """
    if column.each == "event" or not any(info.is_decoded or info.is_inferred for info, _ in files):
        return column, False
    # One table may have only numbers among its labels, and another also words.
    if len({info.type.is_text for info, _ in files if info.type and info.is_inferred}) > 1:
        return _with(column, [], None, "text"), True
    dtypes = {info.type.dtype for info, _ in files if info.type and is_number(info.type.dtype)}
    wider = np.result_type(np.float32, *dtypes).name if len(dtypes) > 1 else None
    changed = _with(column, [meanings for _, meanings in files], wider)
    other_scales = any(
        TimeScale.of(meaning.units, meaning.calendar) not in (None, decoding.time)
        for _, meanings in files
        for meaning, decoding in zip(meanings, changed.decodings, strict=False)
    )
    return changed, changed != column and (other_scales or bool(wider))


def _with(
    column: Column,
    said: Sequence[Sequence[Meaning]],
    dtype: str | None,
    wanted: Wanted | None = None,
) -> Column:
    decodings = []
    for path, decoding in enumerate(column.decodings):
        scales = (
            TimeScale.of(meaning[path].units, meaning[path].calendar)
            for meaning in said
            if meaning[path:]
        )
        time = decoding.time or next(filter(None, scales), None)
        decoding = replace(decoding, time=time, dtype=decoding.dtype or dtype)
        decodings.append(replace(decoding, wanted=wanted or decoding.wanted))
    return replace(column, decodings=tuple(decodings))
