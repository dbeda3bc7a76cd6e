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
        is_list = one.dtype == TEXT and one.says(words.CHANNELS) and _are_distinct(one)
        is_beside = one.input_ is lead.input_ and not (one.is_element or one.has_gaps)
        if is_beside and (is_rate or is_list):
            yield one.path
    with open_file(next(iter(lead.input_.outlines))) as source:
        path = lead.entry.path or ""
        places = [(name, owner, name) for name in _ATTRIBUTES for owner in (path, "")]
        start = f"{path.rpartition('/')[0]}/starting_time"  # Where NWB has the rate.
        for name, owner, written in [*places, ("rate", start, f"{start}/rate")]:
            with suppress(UsageError, IndexError):
                source.attribute(name, owner)[0]
                yield written


def _are_distinct(one: Candidate) -> bool:
    """Within a file, as the names of channels are, and those of each trial's channel are not."""
    if not one.many:
        return one.rank == 1 and not one.classes
    names = [str(seen.values) for (file, _), seen in one.seen.items() if not file]
    return 1 < len(set(names)) == len(names) or not one.varies
