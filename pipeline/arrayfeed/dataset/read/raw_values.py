"""The raw values that `where` compares, from a dataset that stores transformed ones."""

import numpy as np

from arrayfeed.config.model import Condition
from arrayfeed.dataset.read.contents import Contents
from arrayfeed.errors import UsageError
from arrayfeed.schema import Samples, Values


def is_changed(contents: Contents, name: str) -> bool:
    """Whether the stored values may differ from the raw ones."""
    manifest = contents.manifest
    if manifest.stores_raw or name not in manifest.raw:
        return False
    is_cast = manifest.raw[name] != manifest.transformed.get(name)
    return is_cast or manifest.has_function or bool(contents.recipe.features[name].steps)


def check_recoverable(contents: Contents, name: str) -> None:
    steps = contents.recipe.features[name].steps
    try:
        contents.inverse.result_type(name)
        is_lost = contents.program.outputs[name].feature != name
    except (UsageError, KeyError):
        is_lost = True
    if is_lost or any(getattr(step, "floor", None) for step in steps):
        raise _lost(name, "its steps cannot be undone")


def raw_values(contents: Contents, name: str, stored: Samples, condition: Condition) -> Samples:
    """A value whose stored form is that of one of the condition's numbers counts as that number."""
    if isinstance(stored, list):
        return [raw_values(contents, name, sample[np.newaxis], condition)[0] for sample in stored]
    dtype = contents.manifest.raw[name].numpy_dtype
    was_float = dtype.startswith(("float", "complex"))

    def undone(values: Values) -> Values:
        return np.reshape(contents.inverse({name: values})[name], (len(values), -1))

    values = undone(stored)
    has_ids = any(step.units == "none" for step in contents.recipe.features[name].steps)
    if stored.dtype.kind == values.dtype.kind == "f" and not has_ids:
        ends = [np.nextafter(stored, stored.dtype.type(end)) for end in (-np.inf, np.inf)]
        low, high = np.sort([(values + undone(end)) / 2 for end in ends], axis=0)
        for number in (condition.min, condition.max, *(condition.in_ or ())):
            if isinstance(number, int | float):
                meant = np.asarray(number, dtype if was_float else np.float64)
                is_met = (low <= meant) & (meant <= high)
                if not was_float and (high - low)[is_met].max(initial=0) > 1:
                    raise _lost(name, f"its stored values do not tell {number} from the next")
                values = np.where(is_met, meant, values)
    is_whole = values.dtype.kind == "f" and not was_float
    return (np.rint(values) if is_whole else values).astype(dtype)


def _lost(name: str, cause: str) -> UsageError:
    return UsageError(
        f"`where` compares the raw values of {name!r}, and {cause}. Give the config a second "
        "feature on the same path without steps, or `store: raw`."
    )
