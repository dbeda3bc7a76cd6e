"""Choosing the first cut that runs, and one that is about as likely."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from arrayfeed.config.load import load_config
from arrayfeed.errors import UsageError
from arrayfeed.inputs.file_sets import list_file_sets
from arrayfeed.inputs.survey import survey
from arrayfeed.inspection.guess.candidates import Candidate
from arrayfeed.inspection.guess.cuts import Cut, find_cuts
from arrayfeed.inspection.guess.draft import Draft
from arrayfeed.inspection.guess.file_labels import class_folders, from_names, from_tables, subjects
from arrayfeed.inspection.guess.probe import Probe
from arrayfeed.inspection.guess.proposal import Proposal
from arrayfeed.inspection.guess.recordings import with_recordings
from arrayfeed.inspection.guess.rules import habits_met, rules_met

CUTS_TRIED, ARRAYS_SURVEYED = 12, 1000
_LEFT_TO_THE_RUN = ("units", "axes", "coordinates", "packing", "same")
"""Files that disagree do not make a guess wrong, and the run tells what to do about them."""


class Guess(NamedTuple):
    proposal: Proposal
    draft: Draft
    files_read: set[str]


def guesses(probes: Sequence[Probe], output: str) -> Iterator[Guess]:
    """The best, and then those along other axes that only a habit speaks against."""
    usable, failures, best = _usable([one for p in probes for one in p.candidates]), [], None
    largest = max((one.size for one in usable if not one.is_element), default=0)
    cuts = [([*rules_met(cut, largest).values()], cut) for cut in find_cuts(usable)]
    cuts.sort(key=lambda pair: (pair[0], habits_met(pair[1])), reverse=True)
    for met, cut in cuts[:CUTS_TRIED]:
        is_likely = not best or (cut.axes and best == (met, cut.lead))
        for proposal in _attempts(cut, usable, probes) if is_likely else ():
            try:
                yield Guess(proposal, draft := proposal.draft(output), _try(draft, cut))
                best = met, cut.lead
                break
            except UsageError as error:
                failures.append(error)
    if failures and not best:
        raise failures[0]


def _usable(candidates: Sequence[Candidate]) -> list[Candidate]:
    """If the data comes in given splits: what is in all those splits that have the labels."""
    given = [one for one in candidates if one.splits and not one.lists_samples]
    labels, largest = [o for o in given if o.is_label], max((o.size for o in candidates), default=0)
    is_most = any(4 * one.size * len(one.splits) >= largest for one in given)
    if not (is_most or (labels and any(one.rank > 1 and not one.is_label for one in given))):
        return [one for one in candidates if not one.splits]
    splits = max((one.splits for one in labels or given), key=len)
    return [replace(one, splits=splits) for one in given if splits.keys() <= one.splits.keys()]


def _attempts(plain: Cut, usable: list[Candidate], probes: Sequence[Probe]) -> Iterator[Proposal]:
    """All that the cut has, and then ever less of it."""
    input_, [probe] = plain.lead.input_, [one for one in probes if one.input_ is plain.lead.input_]
    cut = with_recordings(plain, [*usable, *(one for one in probe.candidates if one.is_rate)])
    labels = list(from_tables(input_, [probe.input_ for probe in probes]))
    are_cut, is_table, (lead, *others) = bool(cut.axes or cut.lead.many), input_.is_table, cut.uses
    # Among a file's arrays, one that differs in shape from the samples may be their target.
    unlike = [use for use in others if use.sample != lead.sample and use.each != "file"]
    has_target = any(u.candidate.is_label for u in others) or (are_cut and unlike and not is_table)
    if not (labels or has_target or any(cut.lead.entry.axes)):
        labels += class_folders(input_) + ([] if cut.time else from_names(input_, are_cut=are_cut))
    labels += subjects(input_) if not cut.lead.splits else ()
    whole = Proposal(cut, cut.uses, labels, probe.same)
    if len(cut.axes) == 1 and not (cut.lead.splits or cut.window):
        lists = (one for probe in probes for one in probe.candidates if one.lists_samples)
        reach = (one for one in lists if 50 * max(one.start.max(), *one.shape) >= cut.lengths[0])
        yield from (replace(whole, lists=one) for one in reach)
    yield whole
    first = dict(itertools.islice(cut.lead.splits.items(), 1))
    bare = replace(plain, window=cut.window) if not cut.events else cut
    for less in (bare, replace(bare, lead=replace(cut.lead, splits=first))):
        lead, *others = less.uses
        needed = [use for use in others if use.candidate.is_label or use.candidate in cut.where]
        beside = [use for use in others if use in needed or use.candidate.input_ is input_]
        stacked = [use for use in beside if use in needed or not use.candidate.is_target]
        for uses in (beside, stacked, needed):
            yield replace(whole, cut=less, uses=[lead, *uses])
    yield Proposal(bare, bare.uses[:1])


def _try(draft: Draft, cut: Cut) -> set[str]:
    """The paths of the files that it reads. A draft that would not run raises a UsageError."""
    config = load_config(draft.plain(), accept=_LEFT_TO_THE_RUN)
    file_sets, opened = list_file_sets(config), {file.path for file in cut.lead.input_.outlines}
    file_sets.sort(key=lambda one: (one.split or "", one.files[0].path not in opened))
    by_split = [list(alike)[:2] for _, alike in itertools.groupby(file_sets, lambda one: one.split)]
    if not cut.axes or max(cut.lead.counts) <= ARRAYS_SURVEYED:
        catalog = survey(config, some := list(itertools.chain(*by_split)), trial=True)
        catalog.first_types()
        for infos in catalog.infos:
            for info, reference in zip(infos, catalog.references, strict=False):
                reference.check(info.type or reference.type, info.label)
        if len({one.split for one in itertools.compress(some, catalog.counts)}) < len(by_split):
            raise UsageError("One of the splits would have no sample.")
    tables = {feature.table for feature in config.features.values() if feature.table}
    return {file.path for file_set in file_sets for file in file_set.files} | tables
