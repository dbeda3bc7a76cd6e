"""From decoded samples to what the NumPy readers give: batches of one size, or single samples."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from arrayfeed.dataset.read.options import ElementSpec, shape_key
from arrayfeed.schema import Batch, FeatureType, Samples, Values


def rebatched(batches: Iterable[Batch], size: int) -> Iterator[Batch]:
    """A batch that lies within one of those given is a view of it."""
    parts: list[Batch] = []
    held = 0
    for batch in batches:
        start, count = 0, len(next(iter(batch.values())))
        while start < count:
            stop = min(count, start + size - held)
            parts.append({name: samples[start:stop] for name, samples in batch.items()})
            start, held = stop, held + stop - start
            if held == size:
                yield joined(parts)
                parts, held = [], 0
    if parts:
        yield joined(parts)


def joined(parts: list[Batch]) -> Batch:
    def join(pieces: list[Samples]) -> Samples:
        if isinstance(pieces[0], list):
            return [sample for piece in pieces for sample in piece]
        return np.concatenate(pieces)

    return {name: join([p[name] for p in parts]) for name in parts[0]} if parts[1:] else parts[0]


def as_batch(batch: Batch, element: ElementSpec) -> Any:
    """Samples whose shapes vary are padded, or if the element is `ragged` stay a list."""
    ready = _with_shapes(batch, element)
    if not element.ragged:
        for name, kind in element.varying.items():
            ready[name] = _padded(batch[name], np.asarray(ready[shape_key(name)]), kind)
    return _apart(element.arranged(ready), element.repeats)


def as_samples(batch: Batch, element: ElementSpec) -> Iterator[Any]:
    ready, repeats = _with_shapes(batch, element), element.repeats
    for values in zip(*map(_unstack, ready.values()), strict=True):
        yield _apart(element.arranged(dict(zip(ready, values, strict=True))), repeats)


def as_sample(batch: Batch, element: ElementSpec) -> Any:
    """The only one of a batch."""
    ready = {name: _copied(samples[0]) for name, samples in _with_shapes(batch, element).items()}
    return _apart(element.arranged(ready), element.repeats)


def _apart(arranged: Any, repeats: bool) -> Any:
    """An autoencoder's `y` must not change when noise is added to its `x` in place."""
    return (arranged[0], copy.deepcopy(arranged[1])) if repeats else arranged


def _with_shapes(batch: Batch, element: ElementSpec) -> Batch:
    ready = dict(batch)
    for name, kind in element.varying.items():
        shapes = np.array([sample.shape for sample in batch[name]], np.int64)
        ready[shape_key(name)] = shapes.reshape(-1, len(kind.shape))
    return ready


def _padded(samples: Samples, shapes: Values, kind: FeatureType) -> Values:
    padded = np.zeros((len(samples), *shapes.max(axis=0)), kind.numpy_dtype)
    for row, sample in enumerate(samples):
        padded[row][tuple(map(slice, sample.shape))] = sample
    return padded


def _unstack(samples: Samples) -> list[Any]:
    return list(samples if isinstance(samples, list) else map(_copied, samples))


def _copied(sample: "Values | str") -> Any:
    """So that a sample that is kept does not keep its whole batch in memory."""
    return sample if isinstance(sample, str) else np.array(sample)
