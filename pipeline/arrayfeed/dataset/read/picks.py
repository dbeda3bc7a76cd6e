"""`where`, `order` and `balance`: the options that need a pass over the samples before reading."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import TypeAdapter, ValidationError

from arrayfeed.config.base import plain
from arrayfeed.config.conditions import check_condition, satisfies
from arrayfeed.config.model import Condition
from arrayfeed.dataset.format.example import INDEX
from arrayfeed.dataset.read import order, selection
from arrayfeed.dataset.read.contents import Contents
from arrayfeed.dataset.read.options import INDEX_TYPE
from arrayfeed.dataset.read.raw_values import check_recoverable, is_changed, raw_values
from arrayfeed.dataset.read.readers import SampleReader
from arrayfeed.dataset.read.supply import Supply
from arrayfeed.errors import UsageError
from arrayfeed.schema import Batch, Samples, Values
from arrayfeed.text import warn

_PASS_SAMPLES, _PASS_BYTES = 2**16, 16 * 2**20


class Chosen(NamedTuple):
    reader: SampleReader
    classes: "Values | None" = None
    """Under `balance`, the size of each class. The reader has one class after the other."""


@dataclass(frozen=True)
class Pick:
    """Which samples are read, and in what order they stand before any shuffle."""

    splits: tuple[str, ...]
    where: tuple[tuple[str, Condition], ...]
    by_index: bool
    balance: str | None
    raw: bool
    mixed: bool
    """The loader will shuffle stretches' windows, which may then stand in groups."""

    @classmethod
    def of(
        cls,
        contents: Contents,
        split: selection.Names,
        where: Mapping[str, Any] | None,
        order: str,
        raw: bool,
        balance: str | None = None,
        shuffle: bool = False,
    ) -> Self:
        if order not in ("stored", "input"):
            raise UsageError(f'`order` must be "stored" or "input", not {order!r}.')
        if order == "input" and shuffle:
            raise UsageError('order="input" and shuffle=True ask for two orders. Drop one.')
        if balance is not None and not shuffle:
            raise UsageError("`balance` draws samples at random, so it needs shuffle=True.")
        if isinstance(split, str) and split not in contents.counts:
            known = ", ".join(contents.counts)
            raise UsageError(f"{contents.path} has no split {split!r}. Choose from: {known}.")
        splits = selection.choose("split", split, contents.counts, "split")
        conditions = tuple(_conditions(where).items())
        mixed = shuffle and bool(contents.manifest.stretches)
        pick = cls(splits, conditions, order == "input", balance, raw, mixed)
        pick._check(contents)
        return pick

    def _check(self, contents: Contents) -> None:
        manifest = contents.manifest
        compared = manifest.transformed | manifest.raw  # A preprocessing_fn may add features.
        for name, condition in self.where:
            kind = compared[selection.choose("where", name, compared)[0]]
            check_condition(name, condition, kind)
            if is_changed(contents, name):
                check_recoverable(contents, name)
        if self.balance is not None:
            loaded = selection.offered(contents.manifest, self.raw)
            kind = loaded[selection.choose("balance", [self.balance], loaded)[0]]
            is_vector = kind.size in kind.shape and not (kind.is_text or kind.varies)
            if kind.is_complex or not (kind.is_scalar or is_vector):
                raise _no_classes(self.balance, str(kind))

    def apply(self, contents: Contents) -> Chosen:
        reader = contents.reader(self.splits, mixed=self.mixed)
        reader.check_files()
        if reader.count and not (self.by_index or self.mixed) and _left_input_order(contents):
            splits = np.repeat(range(len(self.splits)), [contents.counts[s] for s in self.splits])
            reader = reader.only(np.lexsort((_indexes(contents, reader), splits)))
        if self.where and reader.count:
            reader = reader.only(self._kept(contents, reader))
        if self.by_index and reader.count:
            reader = reader.only(np.argsort(_indexes(contents, reader)))
        if self.balance is None or not reader.count:
            return Chosen(reader)
        codes, numbers = [], dict[object, int]()
        for batch in _in_one_pass(contents, reader, [self.balance], self.raw):
            labels, inverse = np.unique(
                _labels(self.balance, batch[self.balance]), return_inverse=True
            )
            known = [numbers.setdefault(label, len(numbers)) for label in labels.tolist()]
            codes.append(np.array(known, np.int32)[inverse])
        classes = np.concatenate(codes)
        return Chosen(reader.only(np.argsort(classes, kind="stable")), np.bincount(classes))

    def _kept(self, contents: Contents, reader: SampleReader) -> Values:
        met, keep = set[tuple[str, object]](), np.ones(reader.count, bool)
        for raw in (True, False):
            conditions = {
                n: condition for n, condition in self.where if (n in contents.manifest.raw) == raw
            }
            start = 0
            for batch in _in_one_pass(contents, reader, [*conditions], raw) if conditions else ():
                for name, condition in conditions.items():
                    values = batch[name]
                    if is_changed(contents, name):
                        values = raw_values(contents, name, values, condition)
                    mask, found = satisfies(values, condition)
                    keep[start : start + len(mask)] &= mask
                    met |= {(name, value) for value in found}
                start += len(mask)
        remarks = list(self._remarks(met))
        if not len(kept := np.flatnonzero(keep)):
            raise UsageError(
                " ".join([f"`where` keeps none of the {reader.count:,} samples.", *remarks])
            )
        for remark in remarks:
            warn(remark)
        return kept

    def _remarks(self, met: set[tuple[str, object]]) -> Iterator[str]:
        for name, condition in self.where:
            if missing := [value for value in condition.in_ or () if (name, value) not in met]:
                yield f"`where` lists {missing[0]!r} for {name!r}, which no sample has."


def _left_input_order(contents: Contents) -> bool:
    """Whether `shuffle: false` promises an order that stretches of patches or events lack."""
    config = contents.manifest.config
    if not contents.manifest.stretches or config.get("shuffle", True):
        return False
    return "at" in config["window"] or np.size(config["window"]["size"]) > 1


def _indexes(contents: Contents, reader: SampleReader) -> Values:
    return np.concatenate([batch[INDEX] for batch in _in_one_pass(contents, reader, [INDEX], True)])


def _conditions(where: Mapping[str, Any] | None) -> dict[str, Condition]:
    try:
        return TypeAdapter(dict[str, Condition]).validate_python(
            plain({} if where is None else where, lists=(list, tuple, set, range))
        )
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, ["where", *first["loc"][:2]]))
        raise UsageError(
            f"`{place}`: {first['msg'].removeprefix('Value error, ')}. "
            'Write it like where={"snr": {"min": 0, "max": 10}, "kind": {"in": ["a", "b"]}}.'
        ) from None


def _in_one_pass(
    contents: Contents, reader: SampleReader, names: list[str], raw: bool
) -> Iterator[Batch]:
    """Whole records are read, since only their checksums show that a value is sound."""
    share = order.WorkerShare(reader.count, 0, 1)
    manifest = contents.manifest
    known = {**manifest.raw, **({} if raw else manifest.transformed), INDEX: INDEX_TYPE}
    supply = Supply(contents, {name: known[name] for name in names}, raw=raw)
    for positions in order.in_order(share, _PASS_SAMPLES, 0, reader.count):
        yield from supply.read(reader, positions, _PASS_BYTES)


def _labels(name: str, samples: Samples) -> Values:
    """A one-hot vector's label is the place of its 1."""
    rows: Values = np.reshape(samples, (len(samples), -1))
    if rows.shape[1] > 1:
        wrong = (np.count_nonzero(rows, axis=1) != 1) | (rows.max(axis=1) != 1)
    else:
        wrong = rows[:, 0] != np.rint(rows[:, 0]) if rows.dtype.kind == "f" else np.zeros(1, bool)
    if wrong.any():
        raise _no_classes(name, np.array2string(np.squeeze(rows[wrong.argmax()]), threshold=12))
    return rows.argmax(axis=1) if rows.shape[1] > 1 else rows[:, 0]


def _no_classes(name: str, found: str) -> UsageError:
    return UsageError(
        "`balance` needs a class for each sample: a whole number, a string or a one-hot vector. "
        f"Feature {name!r} has {found}."
    )
