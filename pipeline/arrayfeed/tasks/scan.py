"""Scan tasks: each decodes some pieces into one spool file per column."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from arrayfeed import storage
from arrayfeed.inputs.survey import Survey
from arrayfeed.samples.decode import Decoded, decode_piece
from arrayfeed.samples.spans import Piece
from arrayfeed.samples.spool import Spool
from arrayfeed.tasks.base import TaskPlan
from arrayfeed.tasks.workspace import Receipt, Workspace, Written


@dataclass(frozen=True)
class ScanPlan(TaskPlan):
    phase = "scan"

    survey: Survey
    pieces: Sequence[tuple[Piece, ...]]
    """By task."""

    @property
    def tasks(self) -> int:
        return len(self.pieces)

    @property
    def samples(self) -> int:
        return sum(piece.count for task in self.pieces for piece in task)

    def run(self, task: int, workspace: Workspace) -> Receipt:
        prefix = workspace.path("spool", workspace.attempt(task))
        decoded, spools = spool_pieces(self.survey, self.pieces[task], prefix)
        return Receipt(decoded, tuple(Written(s.path, s.bytes, s.checksum) for s in spools))


def spool_pieces(
    survey: Survey, pieces: Sequence[Piece], prefix: str
) -> tuple[list[Decoded], list[Spool]]:
    """Decode `pieces` into files whose paths start with `prefix`."""
    spools = {}
    with ExitStack() as stack:
        for number, reference in enumerate(survey.references):
            if any(survey.parts[piece.unit][number].extent is None for piece in pieces):
                path = f"{prefix}-{number}"
                file = stack.enter_context(storage.create(path))
                spools[number] = Spool(path, file, reference.type.dtype)
        return [decode_piece(survey, piece, spools) for piece in pieces], list(spools.values())
