"""The defaults that datasets of formats 1 and 2 were built with.

Those are written into the manifest's config, so that new files are read as the old ones were.
"""

from typing import Any

from pydantic import TypeAdapter

from arrayfeed.schema import FeatureType
from arrayfeed_transforms import FeatureRecipe, StepSpec
from arrayfeed_transforms.defaults import StepInput, settled_steps
from arrayfeed_transforms.steps.base import Step


def migrate(manifest: dict[str, Any]) -> None:
    """Changes the fields of a manifest in place. `format_version` still describes the folder."""
    for built in filter(None, (manifest, manifest.get("fit"))):
        config = built["config"]
        config.setdefault("decode", False)
        config["time"] = "none"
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
    packings = manifest.pop("packing", {})
    manifest["meanings"] = {name: [{"packing": packing}] for name, packing in packings.items()}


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
