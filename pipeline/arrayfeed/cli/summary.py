"""A dataset in a few lines, for the end of `run` and for `info`."""

import os
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from arrayfeed.dataset.format.manifest import REPORT, Manifest
from arrayfeed.stats.report.snippet import loading_code
from arrayfeed.text import counted, format_bytes, printable, printable_name

Fitted = Mapping[str, Sequence[Mapping[str, Any]]]
_LISTED = 6


def summarize(manifest: Manifest, folder: str, fitted: Fitted | None = None) -> str:
    folder = _shortest(folder)
    total = sum(split.count for split in manifest.splits.values())
    size = format_bytes(sum(entry.bytes for entry in manifest.entries()))
    lines = [f"{folder}: {counted(total, 'sample')}, {size}"]
    if manifest.sample:
        lines.append(f"This is a trial on {100 * manifest.sample:g}% of the input.")
    if manifest.skipped_files or manifest.skipped_samples:
        files, cells = manifest.skipped_files, manifest.skipped_samples
        lines.append(f"Skipped {counted(files, 'file')} and {counted(cells, 'cell')}.")
    method = f" ({manifest.split_method})" * (manifest.split_method != "one split")
    lines += ["", f"Splits{method}", *_table(_splits(manifest))]
    stored_raw = " (stored raw, and transformed by `load`)" * (manifest.store == "raw")
    lines += [f"Features{stored_raw}", *_table(_features(manifest))]
    if constants := list(_constants(fitted or {})):
        lines += ["Fitted on train", *_table(constants)]
    lines += ["", f"Check it in {folder}/{REPORT}, and load it with:", ""]
    lines.append(textwrap.indent(loading_code(manifest, folder), "    "))
    return printable("\n".join(lines))


def warnings_of(manifest: Manifest) -> str:
    return "".join(f"Warning: {printable_name(warning)}\n" for warning in manifest.warnings)


def facts(manifest: Manifest, fitted: Fitted) -> dict[str, Any]:
    """The manifest without its lists of files, and with the counts and fitted constants."""
    fields = manifest.model_dump(mode="json", exclude={"splits", "files", "fingerprint"})
    splits = {
        name: {
            "count": split.count,
            "shards": len(split.shards),
            "bytes": sum(shard.bytes for shard in split.shards),
        }
        for name, split in manifest.splits.items()
    }
    counts = {name: split.count for name, split in manifest.splits.items()}
    return {"counts": counts, "splits": splits, **fields, "fitted": fitted}


def _splits(manifest: Manifest) -> list[list[str]]:
    width = max(len(f"{split.count:,}") for split in manifest.splits.values())
    return [
        [name, f"{split.count:>{width},}", f"in {counted(len(split.shards), 'shard')}"]
        for name, split in manifest.splits.items()
    ]


def _features(manifest: Manifest) -> list[list[str]]:
    rows = []
    for name, type_ in manifest.transformed.items():
        raw = manifest.raw.get(name, type_)
        rows.append([name, str(type_), f"from {raw}" if raw != type_ else ""])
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
