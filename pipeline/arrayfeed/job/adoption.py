"""A config with `reuse_fit` takes that dataset's steps, and the keys that say what values mean."""

import json
from typing import Any

from arrayfeed.config.model import Config
from arrayfeed.dataset.read.contents import Contents
from arrayfeed.errors import UsageError
from arrayfeed.job.fingerprint import digest
from arrayfeed.job.prior import fit_entry
from arrayfeed_transforms import UserFunction


def adopt(dataset: Contents, config: Config, function: UserFunction | None) -> Config:
    """The config may repeat the dataset's steps, `dtype` and function, or leave them out."""
    manifest, features, fitted = dataset.manifest, dict(config.features), dataset.recipe.features

    def differs(what: str, has: str) -> UsageError:
        return UsageError(
            f"{what} must be as in `reuse_fit: {dataset.path}`, or be left out. {has}."
        )

    if function and digest(function.source) != manifest.fingerprint.get("preprocessing_fn"):
        raise differs("`preprocessing_fn`", "Its graph holds what it was built with")
    if not features.keys() & fitted.keys():
        raise UsageError(
            f"The config has none of the features of `reuse_fit: {dataset.path}`, "
            f"which are {', '.join(fitted)}."
        )
    raw = {name: recipe.raw for name, recipe in fitted.items()}
    for name, feature in config.settled(raw).features.items():
        recipe = fitted.get(name)
        if not recipe and name in manifest.transformed:
            raise UsageError(
                f"The preprocessing_fn of {dataset.path} computes a feature {name!r}. "
                "Give the config's feature another name."
            )
        if feature.steps and feature.steps != (recipe.steps if recipe else ()):
            listed = fit_entry(dataset).config["features"].get(name, {}).get("steps")
            has = json.dumps(listed) if listed else "none"
            raise differs(f"The `steps` of feature {name!r}", f"It has {has}")
        if recipe and feature.dtype not in (None, recipe.dtype):
            raise differs(f"The `dtype` of feature {name!r}", f"It has {recipe.dtype}")
        if recipe:
            taken = {"steps": recipe.steps, "dtype": recipe.dtype}
            features[name] = feature.model_copy(update=taken | _open_keys(dataset, config, name))
    same = tuple(dict.fromkeys([*manifest.config.get("same", ()), *(config.same or ())]))
    decode = manifest.config.get("decode") if config.decode is None else config.decode
    return config.model_copy(update={"features": features, "same": same or None, "decode": decode})


def _open_keys(dataset: Contents, config: Config, name: str) -> dict[str, Any]:
    """The dataset's values for the keys that the config's feature leaves out."""
    feature, keys = config.features[name], dict[str, Any]()
    built = dataset.manifest.feature_config(name)
    if config.decode_of(name) is None:
        keys["decode"] = built.get("decode")
    if feature.missing is None and "missing" in built:
        keys["missing"] = tuple(built["missing"])
    if feature.shape is not None and feature.order is None:
        keys["order"] = built.get("order")
    return keys
