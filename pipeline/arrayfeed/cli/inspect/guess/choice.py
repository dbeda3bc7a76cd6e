"""Choosing the likeliest cut that runs, and one that is about as likely."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from arrayfeed.cli.inspect.guess import evidence
from arrayfeed.cli.inspect.guess.candidates import Candidate
from arrayfeed.cli.inspect.guess.constants import find_constants
from arrayfeed.cli.inspect.guess.cuts import Cut, Use, find_cuts
from arrayfeed.cli.inspect.guess.draft import Draft
from arrayfeed.cli.inspect.guess.given import find_splits
from arrayfeed.cli.inspect.guess.inputs import Grouping, GuessedInput
from arrayfeed.cli.inspect.guess.probe import FILES_COMPARED, find_candidates
from arrayfeed.cli.inspect.guess.proposal import Proposal
from arrayfeed.cli.inspect.guess.splitting import with_recordings
from arrayfeed.cli.inspect.guess.trial import try_draft
from arrayfeed.config.base import SPLIT_PLACEHOLDER
from arrayfeed.config.spelling import names_a_subject
from arrayfeed.config.split import TRAIN
from arrayfeed.errors import InputError, UsageError
from arrayfeed.inputs.files import InputFile
from arrayfeed.schema import TEXT
from arrayfeed.sources.impostors import EEGLAB_SIGNAL
from arrayfeed.sources.outlines import spread

CUTS_TRIED, ARRAYS_SURVEYED = 12, 1000


@dataclass(frozen=True)
class Guess:
    cut: Cut
    uses: Sequence[Use]
    draft: Draft
    files: set[str]
    """Those that it reads."""
    spellings: dict[str, str]
    """Of the given splits that it uses."""
    unused_splits: list[str]
    """Those that the names give, but whose arrays do not fit."""


class Guesser:
    def __init__(self, grouping: Grouping, output: str) -> None:
        self._output, self._spellings = output, grouping.spellings
        self._candidates: list[Candidate] = []
        self.unreadable: list[str] = []
        """Why an array's values cannot be read, for each such."""
        for input_ in grouping.inputs:
            self._candidates += self._look_at(input_, grouping.inputs)
        self._failure: UsageError | None = None

    def guesses(self) -> list[Guess]:
        """The best, and then another if that is about as likely. Empty if there is no array."""
        self._refuse_eeglab()
        cuts = find_cuts(self._candidates) if self._candidates else ()
        scores = [(evidence.score(cut, self._candidates), cut) for cut in cuts]
        found: list[tuple[float, Guess]] = []
        for points, cut in sorted(scores, key=lambda pair: -pair[0])[:CUTS_TRIED]:
            if found and (found[1:] or points < found[0][0] - evidence.NEAR):
                break
            if not (found and _is_same(cut, found[0][1].cut)) and (
                guess := self._first_that_runs(cut)
            ):
                found.append((points, guess))
        if self._failure and not found:
            raise self._failure
        return [guess for _, guess in found]

    def _look_at(self, input_: GuessedInput, inputs: Sequence[GuessedInput]) -> list[Candidate]:
        paths, files = [e.path for e in input_.outline if e.path], _compared(input_, inputs)
        if any(SPLIT_PLACEHOLDER in pattern for pattern in input_.patterns):
            train = self._spellings[TRAIN]
            generic = {p: p.replace(train, SPLIT_PLACEHOLDER) for p in paths if len(train) > 3}
            return find_candidates(input_, files, generic, frozenset(), self.unreadable)
        given = find_splits(paths)
        self._spellings = self._spellings or given.spellings
        return find_candidates(input_, files, given.generic, given.held_out, self.unreadable)

    def _refuse_eeglab(self) -> None:
        for one in self._candidates:
            if one.name == "data" and one.dtype == TEXT and str(one.start).lower().endswith(".fdt"):
                raise InputError(
                    f"{one.input_.files[0].path} has only the description of its recording. "
                    f"{one.start} {EEGLAB_SIGNAL}"
                )

    def _first_that_runs(self, cut: Cut) -> Guess | None:
        divided = with_recordings(cut, self._candidates)
        return (self._that_runs(divided) if divided != cut else None) or self._that_runs(cut)

    def _that_runs(self, cut: Cut) -> Guess | None:
        same = list(dict.fromkeys(find_constants(cut.lead, self._candidates)))
        for uses, spellings in self._attempts(cut):
            draft = Proposal(cut, uses, spellings).draft(self._output, same)
            opened = {file.path for file in cut.lead.input_.outlines}
            thorough = not cut.axes or max(cut.lead.counts) <= ARRAYS_SURVEYED
            try:
                files = try_draft(draft, opened=opened, thorough=thorough)
            except UsageError as error:
                self._failure = self._failure or error
                continue
            unused = [
                spelled
                for name, spelled in self._spellings.items()
                if spellings and name not in spellings
            ]
            return Guess(cut, uses, draft, files, spellings, unused)
        return None

    def _attempts(self, cut: Cut) -> Iterator[tuple[list[Use], dict[str, str]]]:
        """Ever less of a cut. A given split is worth more than any feature but a label."""
        every, given = cut.features, self._spellings
        if not _has_split(cut.lead):
            every = [use for use in every if not _has_split(use.candidate)]
            choices = [dict[str, str]()]
        else:
            every = [use for use in every if _has_split(use.candidate)]
            fewer = [
                {n: of_split for n, of_split in given.items() if n != out}
                for out in given
                if out != TRAIN
            ]
            choices = [given, *fewer, *[{TRAIN: given[TRAIN]}] * (len(given) > 2)]
        lead, *others = every
        needed = [
            use
            for use in others
            if use.candidate in cut.where or names_a_subject(use.candidate.name)
        ]
        labels = [use for use in others if use.candidate.is_label or use in needed]
        for spellings in choices:
            yield every, spellings
            if labels != others:
                yield [lead, *labels], spellings
        for spellings in choices if labels != needed else ():
            yield [lead, *needed], spellings


def _has_split(one: Candidate) -> bool:
    return SPLIT_PLACEHOLDER in one.path + one.input_.patterns[0]


def _compared(input_: GuessedInput, inputs: Sequence[GuessedInput]) -> list[InputFile]:
    """A few files from all over, and the odd ones. Possible partners compare the same places."""
    alike = [other for other in inputs if len(other.files) == len(input_.files)]
    listed = {
        option: list(option.outlines if option.has_strays or not alike[1:] else option.files)
        for option in alike
    }
    odd = {
        n
        for option in alike
        for n, file in enumerate(listed[option])
        if file.path in option.odd_files
    }
    places = {*spread(len(listed[input_]), FILES_COMPARED), *odd}
    return [file for n, file in enumerate(listed[input_]) if n in places]


def _is_same(cut: Cut, best: Cut) -> bool:
    """Whether it is the same cut, seen from another of its arrays, or gives one sample in all."""
    uses = {(use.candidate, use.axes) for use in best.uses}
    same = (cut.lead, cut.axes) in uses and cut.windowed == best.windowed
    return (same and bool(cut.events) == bool(best.events)) or cut.places < 2
