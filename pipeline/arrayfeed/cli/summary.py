"""A dataset in a few lines, for the end of `run` and for `info`."""

import os
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from arrayfeed.dataset.format.manifest import REPORT, Manifest
from arrayfeed.dataset.read.contents import Contents
from arrayfeed.stats.report.snippet import loading_code
from arrayfeed.text import counted, format_bytes, printable, printable_name

Fitted = Mapping[str, Sequence[Mapping[str, Any]]]
_LISTED, _ROWS = 6, 20
_STORES = {
    "transformed": "",
    "raw": " (stored raw, and transformed by `load`)",
    "recordings": " (stored as recordings, and cut and transformed by `load`)",
}


def summarize(contents: Contents, *, in_detail: bool = False) -> str:
    """The details are the descriptions, and what needs the statistics."""
    manifest, whole, folder = contents.manifest, contents.folder.path, _shortest(contents.path)
    size = format_bytes(sum(entry.bytes for entry in manifest.entries()))
    lines = [f"{folder}: {counted(sum(contents.counts.values()), 'sample')}, {size}"]
    if manifest.description and in_detail:
        lines.append(manifest.description.strip())
    if manifest.sample:
        lines.append(f"This is a trial on {100 * manifest.sample:g}% of the input.")
    if manifest.fit:
        lines.append(f"It uses the fit of {_shortest(manifest.fit.dataset)}.")
    if manifest.skipped_files or manifest.skipped_samples:
        files, cells = manifest.skipped_files, manifest.skipped_samples
        lines.append(f"Skipped {counted(files, 'file')} and {counted(cells, 'cell')}.")
    if manifest.gaps:
        gaps = counted(manifest.gaps, "gap")
        lines.append(
            f"Time has {gaps}, and each ends a recording. `recordings.gap` sets their size."
        )
    if (left := manifest.left_over).places:
        lines.append(
            f"Left over: {left.places:,} of {left.total:,} places "
            f"({100 * left.places / left.total:.3g}%) are in no window. With `pad` and a stride of "
            "at most the size, none would be."
        )
    if left.small_files:
        lines.append(printable_name(left.about_small_files()))
    method = f" ({manifest.split_method})" if manifest.split_method != "one split" else ""
    lines += ["", f"Splits{method}", *_table(_splits(contents))]
    if contents.folds:
        lines += [f"Folds of train ({manifest.fold_method})", *_cut(_table(_folds(manifest)))]
    lines += [f"Features{_STORES[manifest.store]}", *_table(_features(manifest, in_detail))]
    for name, by_split in class_counts(contents).items() if in_detail else ():
        lines += [f"Classes of {printable_name(name)}", *_cut(_table(_classes(by_split)))]
    if in_detail and (constants := list(_constants(contents.statistics["fitted"]))):
        lines += ["Fitted on train", *_table(constants)]
    lines += ["", f"Check it in {_shortest(whole)}/{REPORT}, and load it with:", ""]
    lines.append(textwrap.indent(loading_code(manifest, folder), "    "))
    return printable("\n".join(lines))


def warnings_of(manifest: Manifest) -> str:
    return "".join(f"Warning: {printable_name(warning)}\n" for warning in manifest.warnings)


def facts(contents: Contents) -> dict[str, Any]:
    """The manifest without its lists of files, and with the counts and fitted constants."""
    manifest = contents.manifest
    fields = manifest.model_dump(mode="json", exclude={"splits", "files", "fingerprint"})
    splits = {
        name: {
            "count": split.count,
            "covers": split.covers,
            "shards": len(split.shards),
            "bytes": sum(shard.bytes for shard in split.shards),
        }
        for name, split in manifest.splits.items()
    }
    details = {"class_counts": class_counts(contents), "fitted": contents.statistics["fitted"]}
    return {"counts": contents.counts, "splits": splits, **fields, **details}


def class_counts(contents: Contents) -> dict[str, dict[str, dict[str, int]]]:
    """For each label and split. The raw labels are the ones that the user knows."""
    found: dict[str, dict[str, dict[str, int]]] = {}
    splits = contents.statistics["splits"]
    for name, forms in next(iter(splits.values()), {}).items():
        for form in (form for form, entry in forms.items() if "class_counts" in entry):
            by_split = {
                split: features[name][form]["class_counts"] for split, features in splits.items()
            }
            classes = {label for counts in by_split.values() for label in counts}
            is_few = len(classes) <= min(_ROWS, sum(contents.counts.values()) / 2)
            if is_few or contents.manifest.declares_label(name):
                found.setdefault(name, by_split)
    return found


def _splits(contents: Contents) -> list[list[str]]:
    width = max(len(f"{count:,}") for count in contents.counts.values())
    rows = [[name, f"{count:>{width},}"] for name, count in contents.counts.items()]
    for row in rows if contents.fold is None else ():
        split = contents.manifest.splits[row[0]]
        row += [f"in {counted(len(split.shards), 'shard')}", split.covers or ""]
    return rows


def _folds(manifest: Manifest) -> list[list[str]]:
    return [
        [str(number), f"train {fold.train:,}", f"val {fold.val:,}", fold.group or fold.covers or ""]
        for number, fold in enumerate(manifest.folds)
    ]


def _classes(by_split: Mapping[str, Mapping[str, int]]) -> list[list[str]]:
    labels = sorted({label for counts in by_split.values() for label in counts}, key=_natural)
    rows = [
        [label, *(f"{counts.get(label, 0):,}" for counts in by_split.values())] for label in labels
    ]
    rows.insert(0, ["", *by_split])
    width = max(len(cell) for row in rows for cell in row[1:])
    return [[row[0], *(cell.rjust(width) for cell in row[1:])] for row in rows]


def _natural(label: str) -> tuple[int, str]:
    return (int(label), "") if re.fullmatch(r"-?[0-9]{1,19}", label) else (2**64, label)


def _cut(lines: list[str]) -> list[str]:
    more = lines[_ROWS + 1 :]
    return lines[: _ROWS + 1] + ([f"  and {len(more):,} more"] if more else [])


def _features(manifest: Manifest, in_detail: bool) -> list[list[str]]:
    rows = []
    for name, type_ in manifest.transformed.items():
        raw = manifest.raw.get(name, type_)
        description = manifest.description_of(name) if in_detail else ""
        before = f"from {raw}" if raw != type_ else ""
        rows.append([name, str(type_), before, " ".join(description.split())])
    return rows


def _constants(fitted: Fitted) -> Iterator[list[str]]:
    for name, steps in fitted.items():
        for step in steps:
            for key in (key for key in step if key != "step"):
                yield [name, step["step"], key, _brief(step[key])]


def _brief(value: Any) -> str:
    if isinstance(value, list):
        more = f", ... {len(value):,} in all" if len(value) > _LISTED else ""
        shown = value[:1] if value and isinstance(value[0], list) and more else value[:_LISTED]
        return f"[{', '.join(map(_brief, shown))}{more}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {_brief(item)}' for key, item in value.items())}}}"
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def _table(rows: list[list[str]]) -> list[str]:
    rows = [[printable_name(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _shortest(folder: str) -> str:
    return folder.removeprefix(os.getcwd().rstrip("/") + "/")
