"""All that knows of formats 1 and 2. Their files become today's as they are read.

The defaults that such a dataset was built with are written into its config, so that new files are
read as the old ones were. Its `format_version` still describes the folder.
"""

import io
import json
from collections.abc import Iterator
from typing import Any

from pydantic import TypeAdapter

from arrayfeed.config.window import Window
from arrayfeed.schema import TEXT, FeatureType
from arrayfeed_transforms import FeatureRecipe, StepSpec
from arrayfeed_transforms.defaults import StepInput, settled_steps
from arrayfeed_transforms.steps.base import Step


def migrate(manifest: dict[str, Any]) -> None:
    """Changes the fields of a manifest in place."""
    for built in filter(None, (manifest, manifest.get("fit"))):
        config = built["config"]
        config.setdefault("decode", False)
        config["time"] = "none"
        if "window" in config and any(Window.model_validate(config["window"]).may_add_window):
            config["window"]["cover"] = False
        for name, feature in config.get("features", {}).items():
            if "shape" in feature:
                feature["order"] = "C"
            # `decode: true` did not apply NWB's `conversion`, which only arrays named `data` have.
            if feature.get("decode", config["decode"]) and _reads_data(feature):
                feature["decode"] = "cf"
            if feature.get("steps"):
                is_cut = not (feature.get("from") or feature.get("each"))
                is_padded = is_cut and "pad" in config.get("window", {})
                feature["steps"] = _steps(name, built["raw"][name], feature["steps"], is_padded)
    manifest["places"] = dict(_places(manifest))
    manifest["encodings"] = {
        name: "bytes_list" if kind["dtype"] == TEXT else "bytes"
        for name, kind in manifest["features"].items()
    }
    # One digest stood for all tables. If there was one table, it is that of each feature.
    if "tables" in (fingerprint := manifest.get("fingerprint", {})):
        rules = (feature.get("from") for feature in manifest["config"]["features"].values())
        uses = [rule for rule in rules if isinstance(rule, dict) and "table" in rule]
        fingerprint["tables"] = ",".join([fingerprint["tables"]] * len(uses))
    packings = manifest.pop("packing", {})
    manifest["meanings"] = {name: [{"packing": packing}] for name, packing in packings.items()}
    # Nothing says which warnings an append would find again, so it keeps them all.
    warnings = manifest.get("warnings", ())
    manifest["input_warnings"] = [f"Before files were appended: {text}" for text in warnings]


def migrate_file(name: str, content: bytes, *, version: int, config: dict[str, Any]) -> bytes:
    if version > 2:
        return content
    if name == "sources.jsonl":
        entries = (_source(json.loads(line), config) for line in content.splitlines())
        return "".join(json.dumps(entry) + "\n" for entry in entries).encode()
    if name == "ledger.json":
        ledger = json.loads(content)
        for entry in filter(None, (ledger["splits"], ledger["folds"])):
            entry |= {"straddlers": 0, "reaches": {}}
        return json.dumps(ledger).encode()
    return _statistics(content) if name in ("statistics.bin", "training.bin") else content


def _source(entry: dict[str, Any], config: dict[str, Any]) -> dict[str, Any]:
    """Without `recordings`, only the config tells whole arrays from the rows of an array."""
    stride = entry.pop("stride", 1)
    if entry.get("recordings"):
        return entry
    features = (feature for feature in config["features"].values() if not feature.get("from"))
    cut = next((feature for feature in features if not feature.get("each")), {"sample_axis": 0})
    if cut.get("sample_axis", config.get("sample_axis", "none")) == "none":
        return entry | {"recordings": [[entry["count"]]]}
    rows = [[1, count] for count in entry.get("arrays") or [entry["count"]]]
    return entry | {"recordings": rows, "strides": [stride], "shifts": [0]}


def _statistics(content: bytes) -> bytes:
    """Each hash stood for one sample in no fold, and was of all the sample's arrays together."""
    import numpy as np

    arrays = dict(np.load(io.BytesIO(content)))
    index = json.loads(arrays["index"].tobytes())
    for number, row in enumerate(index["digests"]):
        row.append("")
        if hashes := row[1]:
            arrays[f"counts{number}"] = np.ones(len(arrays[hashes]), np.uint32)
            arrays[f"folds{number}"] = np.full(len(arrays[hashes]), -1, np.int16)
            row += [f"counts{number}", f"folds{number}"]
    arrays["index"] = np.frombuffer(json.dumps(index).encode(), np.uint8)
    np.savez(archive := io.BytesIO(), **arrays)
    return archive.getvalue()


def _places(manifest: dict[str, Any]) -> Iterator[tuple[str, list[int | None]]]:
    """The raw shapes tell only how many axes the places had, and after `shape` not even that."""
    config = manifest["config"]
    for name, raw in manifest["raw"].items() if "window" in config else ():
        feature, rank = config["features"][name], Window.model_validate(config["window"]).rank
        if not (feature.get("from") or feature.get("each") or "shape" in feature):
            dropped = sum(isinstance(take["index"], int) for take in feature.get("take", ()))
            yield name, [None] * (len(raw["shape"]) + dropped - rank)


def _reads_data(feature: dict[str, Any]) -> bool:
    paths = feature.get("path", [])
    return any(path.endswith("/data") for path in ([paths] if isinstance(paths, str) else paths))


def _steps(name: str, raw: dict[str, Any], written: list[Any], is_padded: bool) -> Any:
    steps = TypeAdapter(tuple[StepSpec, ...])
    feature = FeatureRecipe(
        TypeAdapter(FeatureType).validate_python(raw), steps.validate_python(written)
    )
    settled = settled_steps(name, feature, choose=_old_default, is_padded=is_padded)
    return steps.dump_python(settled, mode="json")


def _old_default(option: str, step: Step, given: StepInput) -> object:
    return {"axis": -1, "axes": tuple(range(len(given.roles))), "padding": "count"}[option]
