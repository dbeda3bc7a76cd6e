"""A commented config for some files, with each guess marked and all that it leaves out."""

import json
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from arrayfeed import storage
from arrayfeed.cli.inspect.guess.candidates import Candidate
from arrayfeed.cli.inspect.guess.choice import Guess, Guesser
from arrayfeed.cli.inspect.guess.draft import Draft, in_words
from arrayfeed.cli.inspect.guess.inputs import group_files
from arrayfeed.cli.inspect.listing import Listing, describe_unread, list_all
from arrayfeed.cli.inspect.outlines import unreadable_in
from arrayfeed.config.load import absolute
from arrayfeed.errors import InputError
from arrayfeed.inputs.files import without_extension
from arrayfeed.schema import format_shape
from arrayfeed.text import counted, printable_name, some_of

NAMES_SHOWN = 8
_SECTIONS = {("features",), ("split",)}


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
                [problem, *unreadable_in(first)[:1], *describe_unread(listing.unread), advice]
            )
        )
    best, *others = guesses
    _add_hints(best, guesser.candidates)
    notes = list(_left_out(best, listing, grouping.failures))
    lines = ["# From `arrayfeed inspect --config`. Check each line that is marked as a guess."]
    lines += [*(f"# {note}" for note in notes), *_lines(best.draft)]
    for other in others:
        notes.append(
            f"The config takes {in_words(best.cut)}. About as likely: {in_words(other.cut)}, which "
            "stands at its end as a comment."
        )
        lines += ["", f"# About as likely, in place of all the above: {in_words(other.cut)}."]
        lines += [f"# {line}" for line in _lines(other.draft)]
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


def _add_hints(guess: Guess, candidates: Sequence[Candidate]) -> None:
    """Where labels may be found, and which arrays are not used."""
    hints, lead = guess.draft.hints.setdefault(("features",), []), guess.cut.lead
    beside = sorted(info.path for info in storage.walk(lead.input_.files[0].root, 0))
    for table in [path for path in beside if path.lower().endswith((".csv", ".tsv"))][:1]:
        hints.append("If this table has the labels, add, with the names of its columns:")
        hints.append(f"class: {_flow({'from': {'table': table, 'key': 'file', 'value': 'label'}})}")
    used = [use.candidate for use in guess.uses] + [*filter(None, [guess.cut.events])]
    entries, inputs = {(one.input_, one.entry) for one in used}, {one.input_ for one in used}
    unused = [one for one in candidates if one.input_ in inputs and not one.is_element]
    unused = [one for one in unused if (one.input_, one.entry) not in entries]
    unused.sort(key=lambda one: -one.weight)
    hints += [
        f"left out: {one.path}, {one.dtype} {format_shape(one.shape)}"
        for one in unused[:NAMES_SHOWN]
    ]
    if unused[NAMES_SHOWN:]:
        hints.append(f"left out: {len(unused) - NAMES_SHOWN:,} smaller arrays")


def _lines(draft: Draft, section: Any = None, keys: tuple[str, ...] = ()) -> Iterator[str]:
    indent = "  " * len(keys)
    for key, value in (section if keys else draft.fields).items():
        own = (*keys, key)
        comment = f"  # {text}" if (text := draft.comments.get(own)) else ""
        if own in _SECTIONS or keys == ("features",):
            yield f"{indent}{_flow(key)}:{comment}"
            yield from _lines(draft, value, own)
        else:
            yield f"{indent}{key}: {_flow(value)}{comment}"
    yield from (f"{indent}# {hint}" for hint in draft.hints.get(keys, ()))


def _flow(value: Any) -> str:
    """YAML on one line. The escapes that `printable_name` adds later are YAML's too."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(own)}" for key, own in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    is_plain = isinstance(value, str) and re.fullmatch(r"[A-Za-z_/][\w/.-]*", value)
    if is_plain and value.lower() not in ("null", "true", "false", "yes", "no", "on", "off"):
        return str(value)
    return json.dumps(value, ensure_ascii=False)


def _stem(pattern: str) -> str:
    """A name for a file, folder or glob."""
    for part in reversed(pattern.split(posixpath.sep)):
        if stem := "_".join(re.findall(r"[^\W_]+", without_extension(part))):
            return stem
    return "data"
