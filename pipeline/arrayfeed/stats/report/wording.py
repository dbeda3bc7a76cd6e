"""Numbers, names and config entries as the page spells them."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

_DIGITS = 4
_MAX_LISTED = 12


def number(value: float, spread: float = 0) -> str:
    """Four digits, and as many more as it takes to tell apart values that differ by `spread`."""
    if not math.isfinite(value):
        return "–"
    if isinstance(value, int) or (value.is_integer() and abs(value) < 1e15):
        return f"{int(value):,}"
    digits = _DIGITS
    if 0 < spread < abs(value):
        digits += int(math.log10(abs(value)) - math.log10(spread))
    if 1e3 <= abs(value) < 1e15:
        return f"{value:,.{max(0, min(digits, 17) - len(str(int(abs(value)))))}f}"
    return f"{value:.{min(digits, 17)}g}"


def span(low: float, high: float) -> str:
    if math.isnan(low):
        return "no finite value"
    ends = dict.fromkeys(number(end, high - low) for end in (low, high))
    return " to ".join(ends)


def setting(value: Any) -> str:
    """A config value, much as YAML would have it on one line."""
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{key}: {setting(item)}' for key, item in value.items())}}}"
    if isinstance(value, list | tuple):
        return (
            f"[{', '.join(map(setting, value[:_MAX_LISTED]))}{', …' * (len(value) > _MAX_LISTED)}]"
        )
    return value if isinstance(value, str) else json.dumps(value)


def step(written: str | Mapping[str, Any]) -> str:
    if isinstance(written, str):
        return written
    name, options = next(iter(written.items()))
    return name if options in (None, {}) else f"{name}: {setting(options)}"


def constant(value: Any) -> str:
    """A fitted constant: whole if it is small, and otherwise its shape and range."""
    if isinstance(value, Mapping):
        return setting(value)
    array = np.asarray(value)
    is_float = array.dtype.kind == "f"
    if is_float and array.size > _MAX_LISTED:
        extremes = (float(extreme.reduce(array, axis=None)) for extreme in (np.fmin, np.fmax))
        return f"{span(*extremes)}, in shape {list(array.shape)}"
    items = [
        number(x, min(abs(x) / 99, 1)) if is_float else str(x)
        for x in array.flat[:_MAX_LISTED].tolist()
    ]
    return ", ".join(items) + (f", … ({array.size:,} in all)" if array.size > _MAX_LISTED else "")
