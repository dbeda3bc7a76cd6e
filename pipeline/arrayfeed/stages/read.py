"""arrayfeed's readers as a source for any Beam pipeline."""

import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from arrayfeed.config.load import load_config
from arrayfeed.errors import UsageError
from arrayfeed.inputs.file_sets import list_units
from arrayfeed.inputs.survey import Survey, take_survey
from arrayfeed.quiet_beam import beam
from arrayfeed.samples.assemble import assemble_table
from arrayfeed.samples.partition import Layout
from arrayfeed.samples.spans import Piece, choose_pieces, cut_into_tasks, needs_scan
from arrayfeed.tasks.base import BATCH_BYTES
from arrayfeed.tasks.scan import spool_pieces

_KEYS = ("input", "features", "sample_axis", "window", "allow_pickle")


@dataclass(frozen=True)
class _Work:
    """One piece, with a survey of its unit alone."""

    survey: Survey
    piece: Piece
    first_index: int
    features: tuple[str, ...]


class ReadSamples(beam.PTransform):
    """Reads raw samples in blocks: dicts of NumPy arrays by feature, with `_index` beside them.

    `config` has a config's `input` and `features`, and may have `sample_axis`, `window` and
    `allow_pickle`. The files' metadata is read at once, so that mistakes show before the job runs.
    A feature is a list of arrays in the blocks where its samples differ in shape.
    """

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        self._work = _plan(config)

    def expand(self, begin: Any) -> Any:
        return begin | beam.Create(self._work) | beam.ParDo(_ReadPiece())


def _plan(fields: Mapping[str, Any]) -> list[_Work]:
    if unknown := [key for key in fields if key not in _KEYS]:
        raise UsageError(f"ReadSamples takes {', '.join(_KEYS)}; it does not take {unknown[0]}.")
    config = load_config({**fields, "output": "/dev/null"})
    if any(feature.steps or feature.dtype for feature in config.features.values()):
        raise UsageError("ReadSamples gives raw samples, so its features take no steps or dtype.")
    survey = take_survey(config, list_units(config))
    firsts = survey.first_indexes
    return [
        _Work(
            replace(survey, units=[survey.units[piece.unit]], parts=[survey.parts[piece.unit]]),
            replace(piece, unit=0),
            int(firsts[piece.unit]),
            tuple(config.features),
        )
        for task in cut_into_tasks(survey, choose_pieces(survey, None, 0))
        for piece in task
    ]


class _ReadPiece(beam.DoFn):
    def process(self, work: _Work) -> Iterator[dict[str, Any]]:
        with tempfile.TemporaryDirectory(prefix="arrayfeed-") as folder:
            scanned = [work.piece] if needs_scan(work.survey.parts[0]) else []
            decoded, _ = spool_pieces(work.survey, scanned, f"{folder}/spool")
            table, _ = assemble_table(work.survey, [work.piece], decoded, work.features)
            layout = Layout.of(table, table.sample_bytes(work.features), BATCH_BYTES)
            for block in range(layout.tasks):
                if len(positions := layout.positions(block)):
                    indexes = work.first_index + table.indexes(positions)
                    yield {**table.read(positions, work.features), "_index": indexes}
