"""The lines of Python that load a dataset. The terminal prints them too, so imports stay light."""

import json

from arrayfeed.dataset.format.manifest import LABEL_STEPS, Manifest
from arrayfeed.encoding import ExampleField, example_fields
from arrayfeed.schema import FeatureType

_TARGET_NAMES = ("label", "labels", "y", "target", "targets", "class", "mask")
_BATCH_BYTES = 2**25


def loading_code(manifest: Manifest, folder: str) -> str:
    """Loads the training split, with `x` and `y` guessed from the names, steps and sizes."""
    split = _first_split(manifest)
    arguments = [_literal(split), f"batch_size={_batch_size(manifest)}"]
    arguments += [] if manifest.fit and split != "train" else ["shuffle=True"]
    arguments += [f"{role}={_literal(name)}" for role, name in _roles(manifest).items()]
    variable = "train" if split == "train" else "batches"
    return (
        "import arrayfeed\n\n"
        f"data = arrayfeed.open({_literal(folder)})\n"
        f"{variable} = data.load({', '.join(arguments)})"
    )


def tensorflow_code(manifest: Manifest) -> str:
    """Reads the same split as single samples, as they are stored."""
    spec, decoding = [], []
    for name, kind in manifest.features.items():
        fields = example_fields(name, kind, manifest.encodings[name])
        spec += [f"    {_literal(field.key)}: {_parser(field)},\n" for field in fields]
        if manifest.encodings[name] == "bytes" or kind.varies:
            decoding.append(f"    sample[{_literal(name)}] = {_decoded(kind, fields)}\n")
    shards = _literal(f"{_first_split(manifest)}/*")
    return (
        f"import tensorflow as tf\n\nspec = {{\n{''.join(spec)}}}\n\n\n"
        "def parse(record):\n"
        f"    sample = tf.io.parse_single_example(record, spec)\n{''.join(decoding)}"
        "    return sample\n\n\n"
        f"samples = tf.data.TFRecordDataset(tf.io.gfile.glob({shards})).map(parse)"
    )


def _parser(field: ExampleField) -> str:
    if field.is_ragged:
        return f"tf.io.FixedLenSequenceFeature([], tf.{field.dtype}, allow_missing=True)"
    return f"tf.io.FixedLenFeature({list(field.shape)}, tf.{field.dtype})"


def _decoded(kind: FeatureType, fields: list[ExampleField]) -> str:
    values, *shape = (f"sample.pop({_literal(field.key)})" for field in fields)
    if kind.dtype in ("uint32", "uint64"):  # decode_raw lacks these two.
        values = f"tf.bitcast(tf.io.decode_raw({values}, tf.{kind.dtype[1:]}), tf.{kind.dtype})"
    elif not fields[0].is_ragged:
        values = f"tf.io.decode_raw({values}, tf.{kind.dtype})"
    sizes = [-1 if n is None else n for n in kind.shape]
    return f"tf.reshape({values}, {shape[0] if shape else sizes})"


def _first_split(manifest: Manifest) -> str:
    return "train" if "train" in manifest.splits else next(iter(manifest.splits))


def _roles(manifest: Manifest) -> dict[str, str]:
    """Empty where there is no good guess, so that `load` yields every feature."""
    features = manifest.transformed
    names = [
        name for name in features if not (features[name].is_text or manifest.names_groups(name))
    ]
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
