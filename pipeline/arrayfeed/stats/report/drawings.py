"""A sample's panels, as PNG images and SVG paths."""

import base64
import io
from dataclasses import dataclass

import numpy as np
from PIL import Image

from arrayfeed.schema import Values
from arrayfeed.stats.previews import MISSING, Bars, Lines, Panel, Plot, Text
from arrayfeed.stats.report import wording

# Colours at even steps from the least value to the greatest. HEAT grows lighter throughout, so
# it reads in grey too; CYCLE ends where it starts, as a phase does.
_GREY = ((0, 0, 0), (255, 255, 255))
_HEAT = ((22, 16, 66), (48, 78, 142), (32, 142, 142), (116, 200, 96), (252, 236, 80))
_CYCLE = ((44, 24, 66), (70, 118, 196), (238, 234, 230), (198, 92, 62), (44, 24, 66))
_MISSING_COLOUR = (255, 0, 160)
_MAX_ASPECT = 4

Colours = tuple[tuple[int, int, int], ...]


@dataclass(frozen=True, slots=True)
class Drawing:
    """One of `text`, `image` and `paths` is the content."""

    caption: str = ""
    text: str = ""
    image: str = ""
    """A data URL."""
    aspect: float = 1
    paths: tuple[str, ...] = ()
    """In a box of 100 by 100."""
    is_filled: bool = False


def draw(panel: Panel, is_photo: bool) -> Drawing:
    """`is_photo` asks for grey in place of a heat map."""
    if isinstance(panel, Text):
        return Drawing(text=panel.text)
    caption = "\n".join(filter(None, [panel.title, wording.span(panel.low, panel.high)]))
    if isinstance(panel, Bars):
        return Drawing(caption, paths=(_bars(panel),), is_filled=True)
    if isinstance(panel, Lines):
        return Drawing(caption, paths=tuple(map(_line, panel.levels)))
    colours = _CYCLE if panel.title.startswith("phase") else _GREY if is_photo else _HEAT
    rows, columns = panel.levels.shape[:2]
    aspect = round(min(max(columns / rows, 1 / _MAX_ASPECT), _MAX_ASPECT), 3)
    return Drawing(caption, image=_png(panel, colours), aspect=aspect)


def _height(level: float) -> float:
    return 96 - 92 * level


def _bars(panel: Bars) -> str:
    half = panel.high / 2 - panel.low / 2
    zero = min(max(-panel.low / 2 / half, -0.04), 1.04) if half else 0.5 * (panel.low == 0)
    width = 100 / len(panel.levels)
    return "".join(
        f"M{(place + 0.1) * width:.1f} {_height(zero):.1f}V{_height(level):.1f}"
        f"h{0.8 * width:.1f}V{_height(zero):.1f}z"
        for place, level in enumerate(panel.levels.tolist())
        if level == level  # NaN leaves a gap.
    )


def _line(spans: Values) -> str:
    """A stroke through each point's least and greatest value, broken where there is none."""
    path, command = [], "M"
    for x, (low, high) in zip(np.linspace(0, 100, len(spans)), spans.tolist(), strict=True):
        if np.isnan(low + high):
            command = "M"
            continue
        path.append(f"{command}{x:.1f} {_height(low):.1f}")
        if high != low or command == "M":
            path.append(f"V{_height(high):.1f}")
        command = "L"
    return "".join(path)


def _png(panel: Plot, colours: Colours) -> str:
    pixels = np.ascontiguousarray(panel.levels)
    if pixels.ndim == 3:
        missing = (pixels == MISSING).any(axis=-1, keepdims=True)
        image = Image.fromarray(np.where(missing, _MISSING_COLOUR, pixels).astype(np.uint8))
    else:
        image = Image.fromarray(pixels)
        image.putpalette(_palette(colours))
    file = io.BytesIO()
    image.save(file, "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def _palette(colours: Colours) -> bytes:
    stops = np.linspace(0, MISSING - 1, len(colours))
    ramps = [np.interp(np.arange(MISSING), stops, channel) for channel in np.transpose(colours)]
    return np.transpose(ramps).round().astype(np.uint8).tobytes() + bytes(_MISSING_COLOUR)
