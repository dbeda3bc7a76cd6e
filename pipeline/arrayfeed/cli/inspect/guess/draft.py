"""A cut as the keys of a config, with a comment on each guess."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from arrayfeed.cli.inspect.guess import evidence
from arrayfeed.cli.inspect.guess.candidates import Candidate
from arrayfeed.cli.inspect.guess.cuts import Cut, Use
from arrayfeed.config.base import SPLIT_PLACEHOLDER
from arrayfeed.config.split import TRAIN, VAL
from arrayfeed.schema import TEXT, format_shape
from arrayfeed.text import counted

FRACTIONS = {TRAIN: 0.8, VAL: 0.1, "test": 0.1}
ENOUGH_GROUPS, LEAST_STACKED, PATCH = 20, 4, 32


@dataclass
class Draft:
    fields: dict[str, Any] = field(default_factory=dict)
    comments: dict[tuple[str, ...], str] = field(default_factory=dict)
    """By the keys that lead to a value."""
    hints: dict[tuple[str, ...], list[str]] = field(default_factory=dict)
    """Lines that stand as comments at the end of a section."""

    def put(self, keys: tuple[str, ...], value: Any, comment: str = "") -> None:
        section = self.fields
        for key in keys[:-1]:
            section = section[key]
        section[keys[-1]], self.comments[keys] = value, comment


def in_words(cut: Cut) -> str:
    lead = cut.lead.path or cut.lead.name
    if not cut.axes:
        return f"each {'element' if cut.lead.many else 'file'} of {lead} as one sample"
    axes = f"axis {cut.axes[0]}" if len(cut.axes) == 1 else f"the axes {list(cut.axes)}"
    return f"{'windows' if cut.windowed else 'samples'} along {axes} of {lead}"


def write_draft(cut: Cut, uses: Sequence[Use], spellings: dict[str, str], output: str) -> Draft:
    """`spellings` has the given splits, or only `train` if that is all that can be used."""
    return _Writer(cut, spellings, Draft()).write(uses, output)


@dataclass(frozen=True)
class _Writer:
    cut: Cut
    spellings: dict[str, str]
    draft: Draft

    def write(self, uses: Sequence[Use], output: str) -> Draft:
        cut, put = self.cut, self.draft.put
        inputs = list(dict.fromkeys(use.candidate.input_ for use in uses))
        if len(inputs) == 1:
            put(("input",), self._filled(inputs[0].patterns))
        put(("output",), output, "from this file's folder")
        if any(own.has_strays for own in inputs):
            put(("on_error",), "skip", "guess: some files are damaged, or unlike the others")
        elif cut.lead.has_gaps and not cut.where:
            put(("on_error",), "skip", f"guess: some elements lack {cut.lead.path}")
        if cut.windowed:
            self._window()
        put(("features",), {})
        groups = _stacked(uses, cut)
        names = dict(zip((own[0].candidate for own in groups), _names(groups), strict=True))
        for group, name in zip(groups, names.values(), strict=True):
            self._feature(name, group, paired=len(inputs) > 1)
        has_label = any(use.candidate.is_label for use in uses[1:])
        if not has_label and "class" not in names.values():
            self._class_of_file(paired=len(inputs) > 1)
        self._where(uses, names)
        self._split()
        return self.draft

    def _filled(self, texts: Sequence[str]) -> str | list[str]:
        if len(self.spellings) == 1:
            texts = [text.replace(SPLIT_PLACEHOLDER, self.spellings[TRAIN]) for text in texts]
        return list(texts) if texts[1:] else texts[0]

    @property
    def _size(self) -> int:
        """A power of two that gives enough windows to divide, or fits between events."""
        cut = self.cut
        if cut.windowed == 2:
            return PATCH
        most = min(1024, max(16, cut.shortest // 32))
        if cut.events and cut.events.vector is not None:
            most = min(1024, max(1, int(np.diff(cut.events.vector.astype(np.int64)).min())))
        elif any(use.is_scalar and use.candidate.classes and not use.each for use in cut.others):
            most = min(most, 64)  # The label changes within the recording.
        return 1 << most.bit_length() - 1

    def _window(self) -> None:
        cut, size = self.cut, self._size
        if cut.events:
            at = {
                "path": self._filled([cut.events.path]),
                "base": int("MATLAB" in cut.lead.input_.format),
            }
            window = {"size": size, "at": at, "pad": "zero"}
            self.draft.put(("window",), window, "guess: one window from each event on")
        else:
            comment = "guess: a recording is cut into pieces. Choose their length"
            self.draft.put(
                ("window",), {"size": [size] * 2 if cut.windowed == 2 else size}, comment
            )

    def _feature(self, name: str, group: Sequence[Use], paired: bool) -> None:
        use, one, here = group[0], group[0].candidate, ("features", name)

        def put(key: str, value: Any, comment: str = "") -> None:
            self.draft.put((*here, key), value, comment)

        arrays = f"{one.counts[0]:,} of " * one.many + f"{len(group)} columns of " * bool(group[1:])
        self.draft.put(here, {}, f"{arrays}{one.dtype} {format_shape(one.shape)}")
        if paired:
            put("input", self._filled(one.input_.patterns), "guess: paired with the others")
        path = self._filled([own.candidate.path for own in group])
        if use.each == "file":
            put("from", {"path": path}, "guess: one value for each file")
        elif path:
            put("path", path)
        if use.axes:
            put(
                "sample_axis",
                list(use.axes) if use.axes[1:] else use.axes[0],
                self._axis_comment(use),
            )
        elif not (one.many or use.each):
            put("sample_axis", "none", "guess: each file is one sample")
        if use.each in ("recording", "window"):
            put("each", use.each)
        if any(own.candidate.is_packed for own in group):
            put("decode", True, "apply the attributes that pack its values or mark missing ones")
        is_windowed = self.cut.windowed and not use.each
        is_class = one is not self.cut.lead and (one.is_label or one.classes) and use.is_scalar
        if is_windowed and is_class and self.cut.windowed == 1 and not group[1:]:
            put("take", {"axis": 0, "index": self._size // 2}, "guess: the label at the centre")
            put("shape", [])
        elif group[1:] and use.sample:
            put("shape", [self._size, -1] if is_windowed else [-1])
        elif use.is_scalar and use.sample and not is_windowed:
            put("shape", [], "guess: a single value")
        if steps := _likely_steps(
            one, bool(is_class) or (use.is_scalar and not is_windowed and not group[1:])
        ):
            self.draft.hints[here] = [f"steps: [{steps}]"]

    def _axis_comment(self, use: Use) -> str:
        one, sample = use.candidate, format_shape(use.sample)
        count = math.prod(one.shape[axis] for axis in use.axes)
        names = ", ".join(one.entry.axes[axis] for axis in use.axes if axis < len(one.entry.axes))
        noun = "value" if use.each else "place" if self.cut.windowed else "sample"
        return f"guess: {counted(count, noun)} of {sample}" + f", along {names}" * bool(names)

    def _class_of_file(self, paired: bool) -> None:
        files = self.cut.lead.input_.files
        if evidence.has_class_folders(files):
            self.draft.put(("features", "class"), {}, "guess: each folder is a class")
            self.draft.put(("features", "class", "from"), "folder")
            self.draft.hints["features", "class"] = ["steps: [vocabulary]"]
        elif files[1:]:
            self.draft.hints["features",] = [
                "If a file's name has its label, add a pattern that finds it:",
                "class: {from: {name: '^[A-Za-z]+'}, steps: [vocabulary]}",
            ]

    def _where(self, uses: Sequence[Use], names: dict[Candidate, str]) -> None:
        for one, values in self.cut.where.items():
            self.draft.put(
                ("where",), {names[one]: {"in": values}}, "guess: the others lack these fields"
            )
        is_pixels = len(self.cut.axes) == 2 and not self.cut.windowed
        for one in (use.candidate for use in uses[1:] if is_pixels and use.is_scalar):
            if (
                one in names
                and one.classes > 2
                and one.start is not None
                and one.dtype != TEXT
                and one.start.min() == 0
            ):
                self.draft.put(("where",), {names[one]: {"min": 1}}, "guess: 0 is unlabelled")

    def _split(self) -> None:
        cut, lead, put = self.cut, self.cut.lead, self.draft.put
        samples = cut.places // self._size**cut.windowed
        if cut.events:
            samples = (
                cut.events.arrays
                * len(cut.events.shapes)
                * max(cut.events.shape)
                // len(cut.events.seen)
            )
        samples = samples // (4 if cut.where or lead.has_gaps else 1)
        if len(self.spellings) > 1:
            put(("split",), {}, "guess: as the names give them")
            put(("split", "method"), "given")
            put(("split", "names"), list(self.spellings))
            if spelled := {name: own for name, own in self.spellings.items() if name != own}:
                put(("split", "spelled"), spelled)
            if VAL not in self.spellings and not cut.windowed:
                self.draft.hints["split",] = ["carve: {from: train, val: 0.1}"]
        elif samples < evidence.ENOUGH_SAMPLES:
            self.draft.hints[()] = ["Without `split`, every sample is in `train`."]
        else:
            keys, comment = self._division()
            put(("split",), {}, f"guess: {comment}")
            for key, value in {"fractions": FRACTIONS, **keys}.items():
                put(("split", key), value)

    def _division(self) -> tuple[dict[str, str], str]:
        cut, lead = self.cut, self.cut.lead
        if not evidence.is_in_time(cut):
            advice = ". If a file's are not, add `group_by: file`" * bool(
                lead.input_.files[1:] and (cut.axes or lead.many)
            )
            return {}, f"samples are independent{advice}"
        if lead.arrays >= ENOUGH_GROUPS and not cut.events:
            return {"group_by": "recording"}, "neighbours are alike, so each recording stays whole"
        each = cut.shortest // (self._size if cut.windowed else 1)
        within = (
            {"within": "recording"}
            if lead.arrays > 1 and each >= 10 and cut.windowed < 2 and not cut.events
            else {}
        )
        return {"method": "ordered", **within}, "neighbours are alike, so it is divided in order"


def _likely_steps(one: Candidate, is_single: bool) -> str:
    if one.dtype.startswith("complex"):
        return "{complex: real_imag}, standardize"
    if one.dtype == TEXT:
        return "vocabulary"
    if is_single or not (one.is_packed or one.dtype.startswith("float")):
        return ""
    return "standardize, fill_missing" if one.is_packed else "standardize"


def _stacked(uses: Sequence[Use], cut: Cut) -> list[list[Use]]:
    """The columns of a table become one feature, if they are many and of one type."""
    groups: dict[object, list[Use]] = {}
    for use in uses:
        one = use.candidate
        is_column = (
            use.is_scalar and use.axes and not (use.each or one.is_label or one.dtype == TEXT)
        )
        is_column = (
            is_column and one not in cut.where and not (one.classes and one is uses[-1].candidate)
        )
        key = one.input_, one.dtype, one.shape, use.axes, one.is_packed
        groups.setdefault(key if is_column and one.path else one, []).append(use)
    return [
        own
        for all_ in groups.values()
        for own in ([all_] if len(all_) >= LEAST_STACKED else [[u] for u in all_])
    ]


def _names(groups: Sequence[Sequence[Use]]) -> Iterator[str]:
    """The last word of each path, or more of them where that is taken."""
    taken: list[str] = ["file", "recording"]
    for first, *more in groups:
        one = first.candidate
        text = re.sub(r"[_ ]?\{split\}", "", one.path or (one.input_.name if groups[1:] else "x"))
        parts = [
            own for word in re.findall(r"\w+", text.replace("*", "")) if (own := word.strip("_"))
        ]
        if more:
            parts = ["x"]
        elif not parts or parts[-1].isdigit():
            parts = ["_".join(parts if parts and not parts[0].isdigit() else ["x", *parts])]
        options = ["_".join(parts[-length:]) for length in range(1, len(parts) + 1)]
        options.append(f"{options[-1]}_{len(taken) - 1}")
        taken.append(next((option for option in options if option not in taken), options[-1]))
        yield taken[-1]
