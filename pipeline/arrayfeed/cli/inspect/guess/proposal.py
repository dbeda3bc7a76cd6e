"""A cut as a config: its window, its features and its split."""

import math
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from arrayfeed.cli.inspect.guess.candidates import Candidate
from arrayfeed.cli.inspect.guess.cuts import Cut, Use
from arrayfeed.cli.inspect.guess.draft import Draft
from arrayfeed.cli.inspect.guess.evidence import ENOUGH_SAMPLES
from arrayfeed.cli.inspect.guess.splitting import FRACTIONS, split_keys, subject_in_names
from arrayfeed.config.base import SPLIT_PLACEHOLDER
from arrayfeed.config.spelling import names_a_subject
from arrayfeed.config.split import BY_FILE, BY_RECORDING, TRAIN, VAL
from arrayfeed.schema import TEXT, format_shape
from arrayfeed.text import counted

LEAST_STACKED, PATCH, LONGEST_WINDOW = 4, 32, 1024


class Proposal:
    def __init__(self, cut: Cut, uses: Sequence[Use], spellings: dict[str, str]) -> None:
        """`spellings` has the given splits, or only `train` if that is all that can be used."""
        self.cut, self.uses, self.spellings = cut, uses, spellings
        self._inputs = list(dict.fromkeys(use.candidate.input_ for use in uses))
        stacks = _stacked(uses)
        if not (cut.lead.has_gaps or any(use.each for use in uses) or self._inputs[1:]):
            places = {entry: place for place, entry in enumerate(cut.lead.input_.outline)}
            stacks.sort(
                key=lambda stack: (places[stack[0].candidate.entry], stack[0].candidate.path)
            )
        self._features = dict(zip(_names(stacks), stacks, strict=True))
        self._names = {stack[0].candidate: name for name, stack in self._features.items()}

    def draft(self, output: str, same: Sequence[str]) -> Draft:
        cut, config = self.cut, Draft()
        if not self._inputs[1:]:
            config.put("input", self._filled(self._inputs[0].patterns))
        config.put("output", output, "from this file's folder")
        if any(source.has_strays for source in self._inputs):
            config.put("on_error", "skip", "guess: some files are damaged, or unlike the others")
        elif cut.lead.has_gaps and not cut.where:
            config.put("on_error", "skip", f"guess: some elements lack {cut.lead.path}")
        elif any(not use.axes and use.candidate.has_blanks for use in self.uses):
            config.put("on_error", "skip", "guess: some elements are empty")
        if same:
            names = [self._filled([name]) for name in same]
            config.put("same", names, "guess: files that differ in this must not be mixed")
        self._recordings(config)
        self._window(config)
        features = config.section("features")
        for name, stack in self._features.items():
            self._feature(features.section(name, _described(stack)), stack)
        if self._subject_pattern:
            subject = features.section("subject", "guess: the files' names tell whose they are")
            subject.put("from", {"name": self._subject_pattern})
        if (
            not any(use.candidate.is_label for use in self.uses[1:])
            and "class" not in self._features
        ):
            self._label_of_each_file(features)
        self._where(config)
        self._split(config)
        return config

    @cached_property
    def _subject_pattern(self) -> str | None:
        has_one = self._inputs[1:] or any(map(names_a_subject, self._features))
        return None if has_one or self.spellings else subject_in_names(self._inputs[0].files)

    def _filled(self, texts: Sequence[str]) -> str | list[str]:
        if len(self.spellings) == 1:
            texts = [text.replace(SPLIT_PLACEHOLDER, self.spellings[TRAIN]) for text in texts]
        return list(texts) if texts[1:] else texts[0]

    def _is_step_label(self, use: Use) -> bool:
        """It has a class for each step of a recording."""
        one = use.candidate
        is_windowed = self.cut.windowed == 1 and not use.each and one is not self.cut.lead
        return is_windowed and use.is_scalar and bool(one.classes) and not self.cut.is_table

    @cached_property
    def _size(self) -> int:
        """A power of two that gives enough windows to divide, or fits between events."""
        cut = self.cut
        if cut.windowed != 1:
            return PATCH if cut.windowed else 1
        most = max(16, cut.shortest // 32)
        if cut.events and cut.events.vector is not None:
            most = int(np.diff(cut.events.vector.astype(np.int64)).min())
        elif any(map(self._is_step_label, self.uses)):
            most = min(most, 64)
        lengths = [one.run_lengths for one in cut.ids]
        if cut.ends and cut.ends.vector is not None:
            lengths.append(np.diff(cut.ends.vector, prepend=0))
        most = min([most, *(max(2, int(np.median(length)) // 4) for length in lengths)])
        return 1 << min(most, LONGEST_WINDOW).bit_length() - 1

    def _recordings(self, config: Draft) -> None:
        cut = self.cut
        paths = {"ends": [cut.ends.path] if cut.ends else [], "by": [one.path for one in cut.ids]}
        if stated := {key: self._filled(value) for key, value in paths.items() if value}:
            config.put("recordings", stated, "guess: several recordings lie end to end")
        if cut.time:
            config.put("time", self._filled([cut.time.path]), "guess: the time of each place")

    def _window(self, config: Draft) -> None:
        cut, size = self.cut, self._size
        if cut.events:
            at = {"path": self._filled([cut.events.path]), "base": int(cut.lead.input_.is_matlab)}
            window = {"size": size, "at": at, "pad": "zero"}
            config.put("window", window, "guess: one window from each event on")
        elif cut.windowed:
            sizes = [size, size] if cut.windowed == 2 else size
            config.put("window", {"size": sizes}, "guess: it is cut into pieces. Choose their size")

    def _feature(self, feature: Draft, stack: Sequence[Use]) -> None:
        use, one = stack[0], stack[0].candidate
        if self._inputs[1:]:
            feature.put("input", self._filled(one.input_.patterns), "guess: paired with the others")
        path = self._filled([member.candidate.path for member in stack])
        if use.each == "file":
            feature.put("from", {"path": path}, "guess: one value for each file")
        elif path:
            advice = "guess: inputs. Make any target among them a feature of its own"
            feature.put("path", path, advice if stack[1:] else "")
        if use.axes:
            axes = list(use.axes) if use.axes[1:] else use.axes[0]
            feature.put("sample_axis", axes, self._axis_comment(use))
        elif not (one.many or use.each):
            feature.put("sample_axis", "none", "guess: each file is one sample")
        if use.each in ("recording", "window"):
            feature.put("each", use.each)
        if one.open_packing:
            advice = f"as stored. Write `true` if {one.open_packing} means stored × scale + offset"
            feature.put("decode", False, f"guess: {advice}")
        is_windowed = bool(self.cut.windowed and not use.each)
        is_single = self._is_step_label(use) or (use.is_scalar and not is_windowed)
        if stack[1:]:
            if use.sample:
                feature.put("shape", [self._size, -1] if self.cut.windowed else [-1])
        elif is_single and is_windowed:
            feature.put(
                "take", {"axis": 0, "index": self._size // 2}, "guess: the label at the centre"
            )
        if is_single and use.sample and not stack[1:]:
            feature.put("shape", [], "guess: a single value")
        feature.hints += _likely_steps(one, is_single and not stack[1:])

    def _axis_comment(self, use: Use) -> str:
        one, sample = use.candidate, format_shape(use.sample)
        count = math.prod(one.shape[axis] for axis in use.axes)
        names = ", ".join(one.entry.axes[axis] for axis in use.axes if axis < len(one.entry.axes))
        noun = "value" if use.each else "place" if self.cut.windowed else "sample"
        return f"guess: {counted(count, noun)} of {sample}" + (f", along {names}" if names else "")

    def _label_of_each_file(self, features: Draft) -> None:
        input_, pattern = self.cut.lead.input_, self._subject_pattern
        are_subjects = pattern and re.search(pattern, posixpath.dirname(input_.files[0].name))
        if input_.has_class_folders and not are_subjects:
            label = features.section("class", "guess: each folder is a class")
            label.put("from", "folder")
            label.hints.append("steps: [vocabulary]")
        elif input_.files[1:]:
            features.hints += [
                "If a file's name has its label, add a pattern that finds it:",
                "class: {from: {name: '^[A-Za-z]+'}, steps: [vocabulary]}",
            ]

    def _where(self, config: Draft) -> None:
        for one, values in self.cut.where.items():
            condition = {self._names[one]: {"in": values}}
            config.put("where", condition, "guess: the other elements lack these fields")
        if len(self.cut.axes) != 2 or self.cut.windowed:
            return
        for name, (use, *_) in self._features.items():
            one = use.candidate
            is_map = use.axes and use.is_scalar and one.classes > 2 and one.dtype != TEXT
            if is_map and np.min(np.asarray(one.start)) == 0:
                config.put("where", {name: {"min": 1}}, "guess: 0 is unlabelled")

    def _split(self, config: Draft) -> None:
        if len(self.spellings) > 1:
            split = config.section("split", "guess: as the names give them")
            split.put("method", "given")
            split.put("names", list(self.spellings))
            if spelled := {
                name: spelling for name, spelling in self.spellings.items() if name != spelling
            }:
                split.put("spelled", spelled)
            if VAL not in self.spellings and not self.cut.windowed:
                split.hints.append("carve: {from: train, val: 0.1}")
        elif self._least_samples() < ENOUGH_SAMPLES:
            config.hints.append("Without `split`, every sample is in `train`.")
        else:
            features = {name: stack[0] for name, stack in self._features.items() if not stack[1:]}
            has_classes = "class" in config.fields["features"].fields.keys() - self._features
            keys, reason = split_keys(self.cut, features, has_class_folders=has_classes)
            if self._subject_pattern:
                keys, reason = {"group_by": "subject"}, "each subject stays in one split"
            split = config.section("split", f"guess: {reason}")
            for key, value in {"fractions": FRACTIONS, **keys}.items():
                split.put(key, value)

    def _least_samples(self) -> int:
        cut = self.cut
        samples = cut.places // self._size**cut.windowed
        if events := cut.events:
            samples = events.arrays * sum(map(max, events.shapes)) // len(events.seen)
        return int(samples * cut.kept_share)


def _described(stack: Sequence[Use]) -> str:
    one = stack[0].candidate
    arrays = f"{one.counts[0]:,} of " if one.many else ""
    columns = f"{len(stack)} columns of " if stack[1:] else ""
    return f"{arrays}{columns}{one.dtype} {format_shape(one.shape)}"


def _likely_steps(one: Candidate, is_single: bool) -> list[str]:
    if one.dtype.startswith("complex"):
        return ["steps: [{complex: real_imag}, standardize]"]
    if one.dtype == TEXT:
        return ["steps: [vocabulary]"]
    has_nan = one.has_markers and not one.open_packing
    if is_single or not (has_nan or one.dtype.startswith("float")):
        return []
    return ["steps: [standardize, {fill_missing: 0}]" if has_nan else "steps: [standardize]"]


def _stacked(uses: Sequence[Use]) -> list[list[Use]]:
    """The columns of a table become one feature, if they are many and of one type."""
    stacks: dict[object, list[Use]] = {}
    target = _unnamed_target(uses)
    for use in uses:
        one = use.candidate
        is_column = use.is_scalar and use.axes and one.path and not use.each
        is_apart = one.is_label or one.dtype == TEXT or one is target or names_a_subject(one.name)
        key = one.input_, one.dtype, one.shape, use.axes, one.has_markers, one.open_packing
        stacks.setdefault(key if is_column and not is_apart else one, []).append(use)
    found: list[list[Use]] = []
    for stack in stacks.values():
        found += [stack] if len(stack) >= LEAST_STACKED else [[use] for use in stack]
    return found


def _unnamed_target(uses: Sequence[Use]) -> Candidate | None:
    """A table's target is often its last column, or the only one that is not numbered."""
    columns = [use.candidate for use in uses]
    if columns[-1].classes:
        return columns[-1]
    if any(one.is_label or one.dtype == TEXT for one in columns):
        return None
    names = Counter(tuple(one.own_words) for one in columns)
    return next((one for one in reversed(columns) if names[tuple(one.own_words)] == 1), None)


def _names(stacks: Sequence[Sequence[Use]]) -> Iterator[str]:
    """The last word of each path, or more of them where that is taken."""
    taken = [BY_FILE, BY_RECORDING]
    for number, (first, *more) in enumerate(stacks, 1):
        one = first.candidate
        text = one.path or (one.input_.name if stacks[1:] else "x")
        text = re.sub(r"[_ ]?\{split\}|\*", "", text)
        parts = list(filter(None, (word.strip("_") for word in re.findall(r"\w+", text))))
        if more:
            parts = [one.dtype, "x"]
        elif not parts or parts[-1].isdigit():
            parts = ["_".join(parts if parts and not parts[0].isdigit() else ["x", *parts])]
        options = ["_".join(parts[-length:]) for length in range(1, len(parts) + 1)]
        free = (option for option in options if option not in taken)
        taken.append(next(free, f"{options[-1]}_{number}"))
        yield taken[-1]
