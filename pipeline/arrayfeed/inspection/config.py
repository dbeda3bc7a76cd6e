"""A commented config for some files, with each guess marked and all that it leaves out."""

import itertools
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from arrayfeed.config.base import SPLIT_PLACEHOLDER
from arrayfeed.config.locations import absolute
from arrayfeed.config.spelling import loose_name
from arrayfeed.config.window import WORTH_STORING_ONCE
from arrayfeed.errors import InputError
from arrayfeed.inputs.files import InputFile, without_extension
from arrayfeed.inspection.guess.candidates import Candidate
from arrayfeed.inspection.guess.choice import Guess, guesses
from arrayfeed.inspection.guess.inputs import Grouping
from arrayfeed.inspection.guess.probe import Probe
from arrayfeed.inspection.listing import Listing, describe_unread, list_all
from arrayfeed.inspection.outlines import look_over
from arrayfeed.schema import TEXT
from arrayfeed.sources.impostors import EEGLAB_SIGNAL, UNCLEAR_HEADER
from arrayfeed.sources.outlines import MAX_ENTRIES, size_in
from arrayfeed.text import counted, printable_name, some_of

NAMES_SHOWN = 8
_HELD_OUT = re.compile(r"(?<![a-z])(test(ing)?|valid(ation)?)(?![a-z])", re.IGNORECASE)


class Suggestion(NamedTuple):
    config: dict[str, Any]
    yaml: str
    notes: list[str]
    """What its user should not miss among the comments."""


def suggest_config(paths: Sequence[str]) -> Suggestion:
    patterns = [absolute(path) for path in paths]
    listing = list_all(patterns)
    found, candidates, failures = tried = _guess(patterns, listing.files)
    if any(UNCLEAR_HEADER in failure for failure in failures):  # The right one fits more files.
        headed = (
            [replace(file, header=header) for file in listing.files] for header in (False, True)
        )
        found, candidates, failures = max(
            [*(_guess(patterns, files) for files in headed), tried], key=_files_read
        )
    if not found:
        raise _nothing_to_use(listing, failures)
    best, *others = found
    _slide_windows(best)
    _add_hints(best)
    unread = [*failures[:NAMES_SHOWN], *describe_unread(listing.unread)]
    notes = [*_left_out(best, candidates, listing), *_missed(best), *_pooled(best)]
    notes += [f"Not read: {line}" for line in unread]
    lines = ["# From `arrayfeed inspect --config`. Check each line that is marked as a guess."]
    lines += [*(f"# {note}" for note in notes), *best.draft.lines()]
    for other in others:
        notes.append(
            f"The config takes {_in_words(best)}. About as likely: {_in_words(other)}, which "
            "stands at its end as a comment."
        )
        lines += ["", f"# About as likely, in place of all the above: {_in_words(other)}."]
        lines += [f"# {line}" for line in other.draft.lines()]
    yaml = "".join(printable_name(line) + "\n" for line in lines)
    return Suggestion(best.draft.plain(), yaml, list(map(printable_name, notes)))


class _Guessed(NamedTuple):
    guesses: list[Guess]
    """The best, and one that is about as likely."""
    candidates: list[Candidate]
    failures: list[str]


def _guess(patterns: list[str], files: list[InputFile]) -> _Guessed:
    grouping = Grouping(patterns, files)
    probes = [Probe(input_, grouping.inputs) for input_ in grouping.inputs]
    candidates = [one for probe in probes for one in probe.candidates]
    _refuse_eeglab(candidates)
    failures = [*grouping.failures.values(), *(line for one in probes for line in one.failures)]
    found = itertools.islice(guesses(probes, f"out/{_stem(patterns[0])}"), 2)
    return _Guessed(list(found), candidates, failures)


def _files_read(outcome: _Guessed) -> int:
    return len(outcome.guesses[0].files_read) if outcome.guesses else 0


def _in_words(guess: Guess) -> str:
    cut, lead = guess.proposal.cut, guess.proposal.cut.lead
    if not cut.axes:
        return (
            f"each {'element' if lead.many else 'file'} of {lead.path or lead.name} as one sample"
        )
    axes = f"axis {cut.axes[0]}" if len(cut.axes) == 1 else f"the axes {list(cut.axes)}"
    return f"{'windows' if cut.window else 'samples'} along {axes} of {lead.path or lead.name}"


def _refuse_eeglab(candidates: Sequence[Candidate]) -> None:
    for one in candidates:
        if (
            one.name == "data"
            and one.first.dtype == TEXT
            and str(one.start).lower().endswith(".fdt")
        ):
            raise InputError(
                f"{one.input_.files[0].path} has only the description of its recording. "
                f"{one.start} {EEGLAB_SIGNAL}"
            )


def _nothing_to_use(listing: Listing, failures: list[str]) -> InputError:
    first = listing.files[0]
    if not (families := look_over([first]).families):
        return InputError(failures[0])
    unread = [
        f"{entry.name}: {entry.summary}" for entry in families[0].entries() if entry.is_unread
    ]
    lines = [f"{first.path} has no array that can be a feature.", *(failures or unread)[:1]]
    advice = "Run `arrayfeed inspect` without --config to see what it holds."
    return InputError("\n".join([*lines, *describe_unread(listing.unread), advice]))


def _left_out(guess: Guess, candidates: Sequence[Candidate], listing: Listing) -> Iterator[str]:
    if others := [file.name for file in listing.files if file.path not in guess.files_read]:
        names = some_of(others, NAMES_SHOWN)
        yield f"Left out, for not fitting the rest: {counted(len(others), 'file')} ({names})."
    used = guess.proposal.cut.lead.splits
    given = {split: spelt for one in candidates for split, spelt in one.splits.items()}
    if used and (unused := [spelt for split, spelt in given.items() if split not in used]):
        yield (
            f"Left out: the split {' and '.join(unused)}, which lacks an array of the "
            "training data or has another type. `arrayfeed apply` can convert it afterwards."
        )


def _missed(guess: Guess) -> Iterator[str]:
    """Arrays that may well be inputs or targets, but with which the config would not run."""
    cut, input_ = guess.proposal.cut, guess.proposal.cut.lead.input_
    kept = {use.candidate for use in guess.proposal.uses}
    columns = [outline for outline in input_.outlines.values() if input_.is_table]
    names = {loose_name(entry.name): entry.name for outline in columns for entry in outline}
    files = Counter(loose_name(entry.name) for outline in columns for entry in outline)
    by_cause = {
        "the config does not run with all of them": [
            use.candidate.name for use in cut.uses if use.candidate not in kept
        ],
        "their cells are unclear": [
            entry.name for entry in input_.outline if entry.summary.startswith("unclear")
        ],
        "only some files have them": [names[key] for key in names if files[key] < len(columns)],
    }
    for cause, missed in by_cause.items():
        if missed:
            yield f"Left out, since {cause}: {some_of(missed, NAMES_SHOWN)}."


def _pooled(guess: Guess) -> Iterator[str]:
    """Files that seem to be held out, though no name marks the others as training data."""
    names = [file.name for file in guess.proposal.cut.lead.input_.files]
    held_out = list(filter(_HELD_OUT.search, names))
    if not guess.proposal.cut.lead.splits and 0 < len(held_out) < len(names):
        yield (
            f"Pooled with the rest: {some_of(held_out, NAMES_SHOWN)}. To hold such files out, "
            "write {split} in `input`, with `method: given` and `spelled`."
        )


def _slide_windows(guess: Guess) -> None:
    """A series without labels is for forecasting, which learns from a window at every step."""
    proposal, cut = guess.proposal, guess.proposal.cut
    has_labels = proposal.labels or any(use.candidate.is_label for use in proposal.uses)
    if cut.window and cut.time and not (cut.events or has_labels):
        window = {"size": cut.window, "stride": 1}
        guess.draft.put("window", window, "one at every step of the series. Choose their size")
        if cut.window > WORTH_STORING_ONCE:
            reason = f"stored one by one, they would take {cut.window} times their values"
            guess.draft.put("store", "recordings", reason)
            fields = guess.draft.fields
            for key in [*fields][[*fields].index("window") + 1 : -1]:  # It stands beside `window`.
                fields[key] = fields.pop(key)


def _add_hints(guess: Guess) -> None:
    """How to forecast, and which arrays are not used."""
    proposal, cut, hints = guess.proposal, guess.proposal.cut, guess.draft.fields["features"].hints
    if cut.window and cut.time:
        hints.append('To forecast, add `take: {axis: 0, index: ":-8"}`, and a copy with "-8:".')
    used = [use.candidate for use in proposal.uses]
    used += filter(None, [cut.events, cut.ends, cut.time, proposal.lists])
    taken = {one.entry.path for one in used}
    taken |= {o.path.replace(SPLIT_PLACEHOLDER, s) for o in used for s in o.splits.values()}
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
