"""A commented config for some files, with each guess marked."""

import math
import posixpath
import re
from collections.abc import Iterator, Sequence

from arrayfeed import storage
from arrayfeed.cli.inspect import guess
from arrayfeed.cli.inspect.guess import Candidate, Counts
from arrayfeed.config.load import absolute
from arrayfeed.errors import InputError
from arrayfeed.inputs.files import InputFile, without_extension
from arrayfeed.schema import TEXT, format_shape
from arrayfeed.text import printable_name

LEAST_TO_SPLIT = 10
"""Samples, below which a tenth of them is none."""


def suggest_config(paths: list[str]) -> str:
    """YAML that runs as it is."""
    patterns = [absolute(path) for path in paths]
    inputs, strays = guess.find_inputs(patterns)
    paired = len(inputs) > 1
    candidates = [found for one in inputs for found in guess.find_candidates(one, paired)]
    if not candidates:
        raise InputError(
            f"{inputs[0].files[0].path} has no array that can be a feature. "
            "Run `arrayfeed inspect` without --config to see what it holds."
        )
    candidates, held_out = guess.without_held_out(candidates)
    counts = guess.choose_counts(candidates)
    lines = ["# From `arrayfeed inspect --config`. Check each line that is marked as a guess."]
    if not paired:
        lines.append(f"input: {_locations(inputs[0].patterns)}")
    if strays and not paired and inputs[0].patterns == patterns:
        lines.append("on_error: skip  # guess: some files are damaged, or unlike the others")
    elif strays:
        lines.append(f"# guess: {strays:,} files that are unlike these are left out")
    lines += [
        f"output: {_quote('out/' + _stem(patterns[0]))}  # from this file's folder",
        "features:",
    ]
    for name, candidate in zip(_names(candidates), candidates, strict=True):
        lines += _feature(name, candidate, counts, paired)
    lines += _label_hints(inputs[0].files)
    if held_out:
        lines.append(f"  # guess: left out, as other splits: {', '.join(held_out)}")
        lines.append("  # To use them, write {split} in `path`, and `split: {method: given, ...}`.")
    lines += _split(sum(counts) * len(inputs[0].files) // len(counts))
    return "".join(printable_name(line) + "\n" for line in lines)


def _feature(name: str, candidate: Candidate, counts: Counts, paired: bool) -> Iterator[str]:
    found = f"{candidate.dtype} {format_shape(candidate.shape)}"
    if counts not in candidate.counts.values():
        remedy = "as it does not have one value for each sample"
        if math.prod(candidate.shape) == 1 and not candidate.many and candidate.path:
            remedy = f"which can go with each sample as `from: {{path: {_quote(candidate.path)}}}`"
        yield f"  # guess: left out, {candidate.path or name}, {found}, {remedy}"
        return
    yield f"  {_quote(name)}:  # {f'{counts[0]:,} of ' * candidate.many}{found}"
    if paired:
        yield f"    input: {_locations(candidate.input_.patterns)}  # guess: paired with the others"
    if candidate.path:
        yield f"    path: {_quote(candidate.path)}"
    axis, sample = candidate.axis_giving(counts), candidate.sample_shape(counts)
    if axis is not None:
        yield f"    sample_axis: {axis}  # guess: {counts[0]:,} samples of {format_shape(sample)}"
    elif not candidate.many:
        yield "    sample_axis: none  # guess: each file is one sample"
    if set(sample) == {1} and candidate.input_.family.format.startswith("MATLAB"):
        yield "    shape: []  # guess: a single value"
    if candidate.dtype.startswith("complex"):
        yield "    # steps: [{complex: real_imag}, standardize]"
    elif candidate.dtype.startswith("float") and math.prod(sample) > 1:
        yield "    # steps: [standardize]"
    elif candidate.dtype == TEXT:
        yield "    # steps: [vocabulary]"


def _label_hints(files: Sequence[InputFile]) -> Iterator[str]:
    if guess.has_class_folders(files):
        yield "  # guess: if each folder is a class, add"
        yield "  # class: {from: folder, steps: [vocabulary]}"
    beside = sorted(info.path for info in storage.walk(files[0].root, 0))
    for table in [path for path in beside if path.lower().endswith((".csv", ".tsv"))][:1]:
        yield "  # guess: if this table has the labels, add, with the names of its columns"
        yield f"  # class: {{from: {{table: {_quote(table)}, key: file, value: label}}}}"


def _split(samples: int) -> list[str]:
    if samples < LEAST_TO_SPLIT:
        return ["# Without `split`, every sample is in `train`."]
    return [
        "split:  # guess: samples are independent. If a file's are not, add `group_by: file`",
        "  fractions: {train: 0.8, val: 0.1, test: 0.1}",
    ]


def _names(candidates: Sequence[Candidate]) -> list[str]:
    """The last word of each path, or more of them where that is taken."""
    names: list[str] = []
    for candidate in candidates:
        words = [word.strip("_") for word in re.findall(r"\w+", candidate.path) if word.strip("_")]
        if not candidate.path:
            words = [_stem(candidate.input_.patterns[0]) if candidates[1:] else "x"]
        elif not words or words[-1].isdigit():
            words = ["_".join(words if words and not words[0].isdigit() else ["x", *words])]
        options = ["_".join(words[-length:]) for length in range(1, len(words) + 1)]
        options.append(f"{options[-1]}_{len(names) + 1}")
        names.append(next((option for option in options if option not in names), options[-1]))
    return names


def _stem(pattern: str) -> str:
    """A name for a file, folder or glob."""
    for part in reversed(pattern.split(posixpath.sep)):
        if stem := "_".join(re.findall(r"[^\W_]+", without_extension(part))):
            return stem
    return "data"


def _locations(patterns: Sequence[str]) -> str:
    quoted = [_quote(pattern) for pattern in patterns]
    return quoted[0] if len(quoted) == 1 else f"[{', '.join(quoted)}]"


def _quote(text: str) -> str:
    """A YAML string. The escapes that `printable_name` adds later are YAML's too."""
    word = text.lower() in ("null", "true", "false", "yes", "no", "on", "off")
    if re.fullmatch(r"[A-Za-z_/][\w/.-]*", text) and not word:
        return text
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
