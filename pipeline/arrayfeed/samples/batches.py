"""From files to batches without a work folder, for `read` and `ReadSamples`.

A run takes the same two steps, `decode_task` and `assemble_table`, with a Beam job in between.
"""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from arrayfeed.inputs.catalog import Catalog
from arrayfeed.samples.assemble import Assembled, assemble_table
from arrayfeed.samples.decode import decode_task, tally_decoding
from arrayfeed.samples.partition import Partition
from arrayfeed.samples.spans import Span
from arrayfeed.samples.table import BATCH_BYTES, Table
from arrayfeed.schema import Values


@contextmanager
def decoded_table(
    catalog: Catalog,
    spans: list[Span],
    features: Iterable[str],
    count: Callable[..., object] = dict,
) -> Iterator[Assembled]:
    """The table of these spans, whose spools last as long as the context."""
    with tempfile.TemporaryDirectory(prefix="arrayfeed-") as folder:
        decoded, spools = decode_task(catalog, spans, None, folder, set())
        count(**tally_decoding(spans, decoded, spools))
        yield assemble_table(catalog, spans, decoded, features)


def in_batches(table: Table, sample_bytes: Values) -> Iterator[Values]:
    """The table's positions in input order. `sample_bytes` is by span."""
    partition = Partition.of(table, sample_bytes, BATCH_BYTES)
    return filter(len, map(partition.positions, range(partition.tasks)))
