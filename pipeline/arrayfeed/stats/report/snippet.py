"""The lines of Python that load a dataset. The terminal prints them too, so imports stay light."""

import json

from arrayfeed.dataset.format.manifest import LABEL_STEPS, Manifest

_TARGET_NAMES = ("label", "labels", "y", "target", "targets", "class", "mask")
_BATCH_BYTES = 2**25


def loading_code(manifest: Manifest, folder: str) -> str:
    """Loads the training split, with `x` and `y` guessed from the names, steps and sizes."""
    split = "train" if "train" in manifest.splits else next(iter(manifest.splits))
    arguments = [_literal(split), f"batch_size={_batch_size(manifest)}"]
    arguments += [] if manifest.fit and split != "train" else ["shuffle=True"]
    arguments += [f"{role}={_literal(name)}" for role, name in _roles(manifest).items()]
    variable = "train" if split == "train" else "batches"
    return (
        "import arrayfeed\n\n"
        f"data = arrayfeed.open({_literal(folder)})\n"
        f"{variable} = data.load({', '.join(arguments)})"
    )


def _roles(manifest: Manifest) -> dict[str, str]:
    """Empty where there is no good guess, so that `load` yields every feature."""
    features = manifest.transformed
    group = manifest.split_option("group_by")
    names = [name for name in features if not features[name].is_text and name != group]
    targets = [name for name in names if name.lower() in _TARGET_NAMES]
    targets += [name for name in names if manifest.has_step(name, *LABEL_STEPS)]
    if not targets and len(names) == 2:
        scalars = [n for n in names if features[n].is_scalar]
        targets = scalars[-1:] or names[-1:]
    inputs = [name for name in names if name not in targets]
    arrays = [name for name in inputs if features[name].size > 1 or features[name].varies]
    candidates = arrays or inputs
    if len(candidates) != 1 or (len(names) > 1 and not targets):
        return {}
    return {"x": candidates[0]} | ({"y": targets[0]} if targets else {})


def _batch_size(manifest: Manifest) -> int:
    """A power of two up to 256, smaller for large samples."""
    shards = [shard for split in manifest.splits.values() for shard in split.shards]
    size, count = sum(shard.bytes for shard in shards), sum(shard.count for shard in shards)
    fitting = _BATCH_BYTES * count // max(size, 1)
    return min(256, 1 << max(fitting.bit_length() - 1, 0))


def _literal(text: str) -> str:
    """A Python string literal in which no character can act on a terminal."""
    return json.dumps(text, ensure_ascii=False) if text.isprintable() else repr(text)
