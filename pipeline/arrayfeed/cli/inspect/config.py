"""A commented config for some files, with each guess marked and all that it leaves out."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence

from arrayfeed import storage
from arrayfeed.cli.inspect.guess.choice import Guess, Guesser
from arrayfeed.cli.inspect.guess.draft import flow
from arrayfeed.cli.inspect.guess.given import says_held_out
from arrayfeed.cli.inspect.guess.inputs import group_files
from arrayfeed.cli.inspect.listing import Listing, describe_unread, list_all
from arrayfeed.cli.inspect.outlines import unreadable_in
from arrayfeed.config.base import SPLIT_PLACEHOLDER
from arrayfeed.config.locations import absolute
from arrayfeed.errors import InputError
from arrayfeed.inputs.files import without_extension
from arrayfeed.sources.outlines import MAX_ENTRIES, size_in
from arrayfeed.text import counted, printable_name, some_of

NAMES_SHOWN = 8


def suggest_config(paths: list[str], tell: Callable[[str], object] = lambda note: None) -> str:
    """YAML that runs as it is. `tell` gets what its user should not miss among the comments."""
    patterns = [absolute(path) for path in paths]
    listing = list_all(patterns)
    grouping = group_files(patterns, listing.files)
    guesser = Guesser(grouping, f"out/{_stem(patterns[0])}")
    if not (guesses := guesser.guesses()):
        first = listing.files[0]
        problem = f"{first.path} has no array that can be a feature."
        advice = "Run `arrayfeed inspect` without --config to see what it holds."
        raise InputError(
            "\n".join(
                [
                    problem,
                    *(guesser.unreadable or unreadable_in(first))[:1],
                    *describe_unread(listing.unread),
                    advice,
                ]
            )
        )
    best, *others = guesses
    _add_hints(best)
    notes = [
        *_left_out(best, listing, [*grouping.failures, *guesser.unreadable]),
        *_pooled(best, listing),
    ]
    lines = ["# From `arrayfeed inspect --config`. Check each line that is marked as a guess."]
    lines += [*(f"# {note}" for note in notes), *best.draft.lines()]
    for other in others:
        notes.append(
            f"The config takes {best.cut}. About as likely: {other.cut}, which "
            "stands at its end as a comment."
        )
        lines += ["", f"# About as likely, in place of all the above: {other.cut}."]
        lines += [f"# {line}" for line in other.draft.lines()]
    for note in notes:
        tell(printable_name(note))
    return "".join(printable_name(line) + "\n" for line in lines)


def _left_out(guess: Guess, listing: Listing, failures: Sequence[str]) -> Iterator[str]:
    if others := [file.name for file in listing.files if file.path not in guess.files]:
        names = some_of(others, NAMES_SHOWN)
        yield f"Left out, for not fitting the rest: {counted(len(others), 'file')} ({names})."
    if guess.unused_splits:
        yield (
            f"Left out: the split {' and '.join(guess.unused_splits)}, which lacks an array of the "
            "training data or has another type. `arrayfeed apply` can convert it afterwards."
        )
    yield from (f"Not read: {failure}" for failure in failures[:NAMES_SHOWN])
    yield from (f"Not read: {line}" for line in describe_unread(listing.unread))


def _pooled(guess: Guess, listing: Listing) -> Iterator[str]:
    """Files that seem to be held out, though no name marks the others as training data."""
    names = [file.name for file in listing.files if file.path in guess.files]
    held_out = list(filter(says_held_out, names))
    if not guess.spellings and 0 < len(held_out) < len(names):
        yield (
            f"Pooled with the rest: {some_of(held_out, NAMES_SHOWN)}. To hold such files out, "
            "write {split} in `input`, with `method: given` and `spelled`."
        )


def _add_hints(guess: Guess) -> None:
    """Where labels may be found, and which arrays are not used."""
    hints, lead = guess.draft.fields["features"].hints, guess.cut.lead
    beside = sorted(info.path for info in storage.walk(lead.input_.files[0].root, 0))
    for table in [path for path in beside if path.lower().endswith((".csv", ".tsv"))][:1]:
        hints.append("If this table has the labels, add, with the names of its columns:")
        hints.append(f"class: {flow({'from': {'table': table, 'key': 'file', 'value': 'label'}})}")
    used = [
        *(use.candidate for use in guess.uses),
        *filter(None, [guess.cut.events, guess.cut.ends]),
    ]
    taken = {one.entry.path for one in used}
    taken |= {o.path.replace(SPLIT_PLACEHOLDER, s) for o in used for s in guess.spellings.values()}
    for input_ in (inputs := dict.fromkeys(one.input_ for one in used)):
        where = f" of {input_.files[0].name}" * (len(inputs) > 1)
        unused = [e for e in input_.outline if e.is_unread or (e.path and e.path not in taken)]
        unused.sort(key=lambda entry: (not entry.is_unread, -size_in(entry.summary)))
        hints += [f"left out: {e.path or e.name}{where}, {e.summary}" for e in unused[:NAMES_SHOWN]]
        if unused[NAMES_SHOWN:]:
            hints.append(f"left out: {counted(len(unused) - NAMES_SHOWN, 'smaller array')}")
        if len(input_.outline) == MAX_ENTRIES:
            hints.append(f"left out: all after the first {MAX_ENTRIES} lines of the tree")


def _stem(pattern: str) -> str:
    """A name for a file, folder or glob."""
    for part in reversed(pattern.split(posixpath.sep)):
        if stem := "_".join(re.findall(r"[^\W_]+", without_extension(part))):
            return stem
    return "data"
