"""From the stored features to those that a loader gives: the steps, the crop and the origins."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from arrayfeed.dataset.format.example import INDEX
from arrayfeed.dataset.read import elements
from arrayfeed.dataset.read.contents import Contents
from arrayfeed.dataset.read.crop import Crop
from arrayfeed.dataset.read.options import (
    INDEX_TYPE,
    ORIGIN_KEYS,
    ElementSpec,
    added_types,
    describe_element,
    whole_number,
)
from arrayfeed.dataset.read.readers import SampleReader
from arrayfeed.dataset.read.selection import Names, needs_steps, offered
from arrayfeed.schema import Batch, FeatureType, Values

if TYPE_CHECKING:
    from arrayfeed_transforms.apply import Program

_CROPPED_BYTES = 4 * 2**20
"""Of the whole samples, only so many are transformed at a time."""


class Supply:
    """A loader reads `stored`, has `prepare` make `prepared` of that, and then runs the `program`.

    `prepare` works in NumPy on a whole chunk. So the steps are left to the loader, which may run
    them in TensorFlow, unless a crop must follow them.
    """

    def __init__(
        self,
        contents: Contents,
        types: Mapping[str, FeatureType],
        *,
        raw: bool,
        crop: Crop | None = None,
    ) -> None:
        self._contents, self._types = contents, types
        manifest = contents.manifest
        known = manifest.raw.keys() | manifest.transformed.keys()
        self._origins = [name for name in types if name in ORIGIN_KEYS and name not in known]
        self.crop = crop if crop and crop.sizes.keys() & types.keys() else None
        wanted = [name for name in types if name not in self._origins]
        self._steps_for = [n for n in wanted if n != INDEX and needs_steps(manifest, raw)]
        sources = self._contents.program.sources(self._steps_for) if self._steps_for else wanted
        needs_index = INDEX in types or self.crop or self._origins
        self.stored = tuple(dict.fromkeys([*sources, *([INDEX] if needs_index else [])]))
        if self._origins:
            contents.sources.entries  # noqa: B018 A dataset that cannot tell should fail now.

    @property
    def prepared(self) -> dict[str, FeatureType]:
        if self.crop:
            return dict(self._types)
        stored = {**self._contents.manifest.stored, INDEX: INDEX_TYPE}
        return {n: stored[n] for n in self.stored} | {n: self._types[n] for n in self._origins}

    @property
    def left_to_compute(self) -> Collection[str]:
        return () if self.crop else self._steps_for

    @property
    def program(self) -> "Program":
        return self._contents.program

    def prepare(self, batch: Batch, epoch: int) -> Batch:
        if self.crop:
            whole = self._contents.manifest.transformed
            size = sum(whole[name].nbytes for name in self._steps_for)
            pieces = list(elements.rebatched([batch], 1 + _CROPPED_BYTES // size)) if size else []
            batch = elements.joined([self._cropped(piece, epoch) for piece in pieces or [batch]])
        if self._origins:
            batch = batch | self._contents.sources.columns(np.asarray(batch[INDEX]))
        return batch

    def _cropped(self, batch: Batch, epoch: int) -> Batch:
        assert self.crop
        indexes, batch = np.asarray(batch[INDEX]), self._computed(batch, self._steps_for)
        wanted = {name: samples for name, samples in batch.items() if name in self._types}
        return self.crop.apply(wanted, indexes, epoch, self._types) | {INDEX: indexes}

    def finish(self, prepared: Batch) -> Batch:
        batch = self._computed(prepared, self.left_to_compute)
        return {name: batch[name] for name in self._types}

    def _computed(self, batch: Batch, names: Collection[str]) -> Batch:
        return batch | self.program.apply(batch, list(names)) if names else batch

    def read(
        self, reader: SampleReader, positions: Values, limit: float, epoch: int = 0
    ) -> Iterator[Batch]:
        """All three at once, for at most `limit` bytes at a time."""
        for batch in reader.read(positions, self.stored, limit):
            yield self.finish(self.prepare(batch, epoch))


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """The arguments that say what every loader is to give of a sample."""

    x: Names | None
    y: Names | None
    features: Names | None
    with_index: bool
    with_origin: bool
    raw: bool
    crop: Any
    seed: int

    def of(self, contents: Contents, varying: str, *, batched: bool) -> tuple[ElementSpec, Supply]:
        manifest, crop = contents.manifest, None
        types = offered(manifest, self.raw)
        if self.crop is not None:
            crop = Crop.of(self.crop, types, whole_number("seed", self.seed, 0))
        element = describe_element(
            crop.types(types) if crop else types,
            x=self.x,
            y=self.y,
            features=self.features,
            added=added_types(manifest, with_index=self.with_index, with_origin=self.with_origin),
            varying=varying,
            batched=batched,
        )
        return element, Supply(contents, element.types, raw=self.raw, crop=crop)
