"""A sample cut down to the little that the report draws of it."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from arrayfeed.schema import Values

MISSING = 255
"""The level of a pixel that is NaN or infinite. Finite ones run from 0 to MISSING - 1."""

_MAX_SIDE = 128
_MAX_POINTS = 240
_MAX_BARS = 32
_MAX_LINES = 4
_MAX_WRITTEN = 4
_MAX_CHARACTERS = 200


@dataclass(frozen=True, slots=True)
class Text:
    text: str


@dataclass(frozen=True, slots=True, eq=False)
class Plot:
    """Values scaled so that 0 is `low` and 1 is `high`, which are the extremes of what is shown."""

    title: str
    levels: Values
    low: float
    high: float


class Bars(Plot):
    """`levels` is a short vector."""


class Lines(Plot):
    """`levels` is [line, point, 2]: the least and the greatest value that a point stands for."""


class Picture(Plot):
    """`levels` is uint8 up to MISSING, as [row, column] or [row, column, RGB]."""


Panel: TypeAlias = Text | Plot


@dataclass(frozen=True, slots=True)
class Preview:
    shape: tuple[int, ...]
    panels: tuple[Panel, ...]


AxisKinds: TypeAlias = tuple[str | None, ...]
"""For each axis, `frames` or `frequencies` if a step has made it that."""


def preview(sample: Values, kinds: AxisKinds = ()) -> Preview:
    with np.errstate(all="ignore"):
        is_spectral = kinds.count("frequencies") == 1 and sample.size > 1
        return Preview(
            sample.shape, tuple(_spectra(sample, kinds) if is_spectral else _panels(sample))
        )


def _spectra(sample: Values, kinds: AxisKinds) -> list[Panel]:
    """A spectrogram with time across and frequency up, or else a line for each of a few spectra."""
    across = [axis for axis, kind in enumerate(kinds) if kind == "frames"][-1:]
    shown = [kinds.index("frequencies"), *across]
    others = [axis for axis, n in enumerate(sample.shape) if axis not in shown and n > 1]
    if across:
        index = tuple(slice(None) if axis in shown else 0 for axis in range(sample.ndim))
        part = (sample[index] if shown[0] < shown[1] else sample[index].T)[::-1]
        title = f"{_format_index(index) if others else ''} time →, frequency ↑"
    else:
        lines = np.moveaxis(sample, shown[0], -1).reshape(-1, sample.shape[shown[0]])
        part = lines[:_MAX_LINES]
        title = (
            f"{f'first {_MAX_LINES} of {len(lines):,},' * (len(lines) > _MAX_LINES)} frequency →"
        )
    forms = (
        {"magnitude,": np.abs(part), "phase,": np.angle(part)}
        if np.iscomplexobj(part)
        else {"": part}
    )
    draw = _picture if across else _lines
    return [draw(" ".join(f"{form} {title}".split()), values) for form, values in forms.items()]


def _panels(sample: Values) -> list[Panel]:
    if not sample.size:
        return [Text("(empty)")]
    if sample.dtype == object or sample.size <= _MAX_WRITTEN:
        text = ", ".join(str(value)[: _MAX_CHARACTERS + 1] for value in sample.flat[:_MAX_BARS])
        is_cut = len(text) > _MAX_CHARACTERS or sample.size > _MAX_BARS
        return [Text(text[:_MAX_CHARACTERS] + "…" if is_cut else text)]
    if sample.dtype.kind == "c":
        title, part = _parts(sample, colour=False)[0]
        part = part if _is_series(part) else _thinned(part)
        return [
            _plot(f"magnitude {title}".strip(), np.abs(part)),
            _plot(f"phase {title}".strip(), np.angle(part)),
        ]
    return [_plot(title, part) for title, part in _parts(sample, colour=True)]


def _parts(sample: Values, colour: bool) -> list[tuple[str, Values]]:
    """Vectors, matrices or an RGB image that stand for a sample, each titled with its index."""
    axes = [axis for axis, length in enumerate(sample.shape) if length > 1]
    if len(axes) <= 2:
        return [("", sample.squeeze())]
    *others, rows, columns = sorted(axes, key=lambda axis: sample.shape[axis])
    channels = others[0]
    if colour and len(axes) == 3 and sample.shape[channels] == 3 and channels != axes[1]:
        return [("RGB", np.moveaxis(sample, channels, -1).squeeze())]
    middle = [slice(None) if a in (rows, columns) else n // 2 for a, n in enumerate(sample.shape)]
    places = [0, 1] if sample.shape[channels] == 2 else [middle[channels]]
    indexes = [(*middle[:channels], place, *middle[channels + 1 :]) for place in places]
    return [(_format_index(index), sample[index]) for index in indexes]


def _format_index(index: tuple[int | slice, ...]) -> str:
    return f"[{', '.join(':' if isinstance(part, slice) else str(part) for part in index)}]"


def _is_series(part: Values) -> bool:
    if part.ndim == 2:
        return bool(min(part.shape) <= _MAX_LINES and max(part.shape) >= 4 * _MAX_LINES)
    return part.ndim == 1


def _plot(title: str, part: Values) -> Plot:
    if part.ndim == 1 and part.size <= _MAX_BARS:
        return Bars(title, *_scaled(part))
    if _is_series(part):
        return _lines(title, np.atleast_2d(part if part.shape[-1] == max(part.shape) else part.T))
    return _picture(title, part)


def _lines(title: str, lines: Values) -> Plot:
    length = lines.shape[1]
    starts = np.linspace(0, length, min(length, _MAX_POINTS), endpoint=False, dtype=int)
    spans = [extreme.reduceat(lines, starts, axis=1) for extreme in (np.fmin, np.fmax)]
    return Lines(title, *_scaled(np.stack(spans, axis=-1)))


def _picture(title: str, part: Values) -> Plot:
    levels, low, high = _scaled(_thinned(part))
    pixels = np.nan_to_num(np.rint(levels * (MISSING - 1)), nan=MISSING).astype(np.uint8)
    return Picture(title, pixels, low, high)


def _thinned(image: Values) -> Values:
    """Every nth row and column. A long strip keeps the rows that it has few of."""
    step = math.ceil(max(image.shape[:2]) / _MAX_SIDE)
    rows, columns = (max(1, min(step, 4 * length // _MAX_SIDE)) for length in image.shape[:2])
    return image[::rows, ::columns]


def _scaled(values: Values) -> tuple[Values, float, float]:
    values = values.astype(np.float64)
    finite = np.isfinite(values)
    if not finite.any():
        return np.full(values.shape, np.nan, np.float32), math.nan, math.nan
    low, high = float(values[finite].min()), float(values[finite].max())
    span = high / 2 - low / 2  # Halved, as the whole span may overflow.
    levels = (values / 2 - low / 2) / span if span else np.full(values.shape, 0.5)
    return np.where(finite, levels, np.nan).astype(np.float32), low, high
