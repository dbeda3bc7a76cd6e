"""Class weights for Keras's `fit`, and the counts behind them, from statistics.json."""

from typing import Any

from arrayfeed.errors import UsageError
from arrayfeed.schema import TEXT


def class_weights(statistics: dict[str, Any], feature: str) -> dict[int, float]:
    """`samples / (classes * samples of the class)` for each class in `train`, by its loaded id."""
    counts = training_counts(statistics, feature)
    total = sum(counts.values())
    return {label: total / (len(counts) * count) for label, count in sorted(counts.items())}


def training_counts(statistics: dict[str, Any], feature: str) -> dict[int, int]:
    splits = statistics["splits"]
    if "train" not in splits:
        raise UsageError(
            f"Classes come from the split 'train', and this dataset has {list(splits)}. "
            "Name one of its splits `train`."
        )
    loaded = {n: s["transformed"] for n, s in splits["train"].items() if "transformed" in s}
    if feature not in loaded:
        raise UsageError(f"There is no feature {feature!r}. Choose one of {list(loaded)}.")
    entry = loaded[feature]
    if not entry["samples"]:
        raise UsageError("The split 'train' has no samples to weigh. Give it a larger share.")
    if entry["dtype"] == TEXT:
        raise UsageError(
            f"Feature {feature!r} is text, and classes need ids. Add the step `vocabulary` to it."
        )
    if not entry.get("class_counts"):
        labels = [name for name, other in loaded.items() if other.get("class_counts")]
        raise UsageError(
            f"Feature {feature!r} has no class counts. They are kept where each sample is one "
            "whole number or a one-hot vector, and the classes are not too many. "
            + (f"Choose one of {labels}." if labels else "No feature of this dataset is like that.")
        )
    counts = {int(label): count for label, count in entry["class_counts"].items()}
    if min(counts) < 0:
        raise UsageError(
            f"Feature {feature!r} has the label {min(counts)}, and classes need ids from 0. "
            "Add the step `vocabulary` to it."
        )
    return counts
