"""What `same` should name: sampling rates and lists of channels."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from arrayfeed.cli.inspect.guess import words
from arrayfeed.cli.inspect.guess.candidates import Candidate
from arrayfeed.cli.inspect.outlines import open_file
from arrayfeed.errors import UsageError
from arrayfeed.schema import TEXT

_ATTRIBUTES = (
    *("fs", "Fs", "sfreq", "srate", "sample_rate", "sampling_rate", "sampling_frequency"),
    *("ch_names", "channel_names", "channels"),
)


def find_constants(lead: Candidate, candidates: Sequence[Candidate]) -> Iterator[str]:
    for one in candidates:
        is_rate = not one.rank and words.names_a_rate(one.name)
        is_list = one.dtype == TEXT and one.rank <= 1 and one.says(words.CHANNELS)
        is_beside = one.input_ is lead.input_ and not (one.is_element or one.has_gaps)
        if is_beside and (is_rate or (is_list and (one.rank or one.many) and not one.classes)):
            yield one.path
    with open_file(next(iter(lead.input_.outlines))) as source:
        for name in _ATTRIBUTES:
            for owner in (lead.entry.path or "", ""):
                with suppress(UsageError, IndexError):
                    source.attribute(name, owner)[0]
                    yield name
