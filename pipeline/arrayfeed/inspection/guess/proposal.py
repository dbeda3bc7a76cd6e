"""A cut as a config."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

from arrayfeed.config.base import SPLIT_PLACEHOLDER
from arrayfeed.inspection.guess import features, splitting
from arrayfeed.inspection.guess.candidates import Candidate
from arrayfeed.inspection.guess.cuts import Cut, Use
from arrayfeed.inspection.guess.draft import Draft
from arrayfeed.inspection.guess.file_labels import LabelRule
from arrayfeed.inspection.guess.recordings import gap_to_cross


@dataclass(frozen=True)
class Proposal:
    cut: Cut
    uses: Sequence[Use]
    labels: Sequence[LabelRule] = ()
    same: Sequence[str] = ()
    lists: Candidate | None = None
    """It has the numbers of each given split's samples, or a mask of them."""

    def draft(self, output: str) -> Draft:
        cut, config, section = self.cut, Draft(), Draft()
        config.put("input", features.as_one(cut.lead.input_.patterns))
        config.put("output", output)
        config.put("header", cut.lead.input_.files[0].header, "of each table, by its length")
        has_blanks = any((0, 0) in u.candidate.seen.values() for u in self.uses if not u.axes)
        if any(use.candidate.input_.has_bad_files for use in self.uses):
            config.put("on_error", "skip", "some files are damaged, or unlike the others")
        elif has_blanks or (cut.lead.gaps and not cut.where):
            config.put("on_error", "skip", "some elements are empty, or lack an array")
        config.put("same", list(self.same) or None, "files that differ in this must not be mixed")
        self._cutting(config)
        config.put("features", section)
        stacks, of_files = features.stacks_of(self.uses, cut), {}
        for name, stack in stacks.items():
            section.put(name, features.feature_for(stack, cut))
            if (one := stack[0].candidate) in cut.where:
                config.put("where", {name: {"in": cut.where[one]}}, "the others lack these fields")
            if stack[0].axes[1:] and one.rank == 2 and one.classes > 2 and not one.start.min():
                config.put("where", {name: {"min": 1}}, "0 is unlabelled")
        if (
            len(self.uses) == 1
            and not self.labels
            and (place := features.label_within(cut)) is not None
        ):
            [lead] = section.fields.values()
            section.put("y", target := copy.deepcopy(lead), "this column has a few whole numbers")
            target.put("take", {"axis": 0, "index": place})
            lead.put("take", {"axis": 0, "index": ":-1" if place else "1:"})
        for label in self.labels:
            of_files[name := features.free_name([label.name], [*section.fields])] = label.values
            section.put(name, feature := Draft(), label.reason)
            feature.put("from", label.from_)
            feature.hints += ["steps: [vocabulary]"] if isinstance(label.values[0], str) else []
        if self.lists:
            splitting.add_masks(config, self.lists, cut)
        else:
            splitting.add_split(config, cut, stacks, of_files)
        if len(cut.lead.splits) == 1:  # The other splits lack something.
            config.replace(SPLIT_PLACEHOLDER, *cut.lead.splits.values())
        return config

    def _cutting(self, config: Draft) -> None:
        cut, ids = self.cut, features.as_one([one.path for one in self.cut.ids])
        keys = ("ends", cut.ends and cut.ends.path), ("by", ids), ("gap", gap_to_cross(cut))
        stated = {key: value for key, value in keys if value}
        config.put("recordings", stated, "where one recording ends and the next begins")
        config.put("time", cut.time and cut.time.path, "the time of each place")
        if cut.events:
            at = {"path": cut.events.path, "base": int(cut.lead.input_.is_matlab)}
            config.put("window", {"size": cut.window, "at": at, "pad": "zero"}, "one at each event")
        elif cut.has_steps:
            config.put("window", {"size": 2, "stride": 1}, "the states around each step")
        elif cut.window:
            config.put("window", {"size": cut.window}, "pieces of a recording. Choose their size")
