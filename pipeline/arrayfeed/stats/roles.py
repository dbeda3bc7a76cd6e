"""What the config and the counts say about a feature's role: its steps, and if it is a label."""

from arrayfeed.dataset.format.manifest import Manifest
from arrayfeed.schema import FeatureType
from arrayfeed.stats.statistics import Form, Statistics

_FEW_CLASSES = 20


def feature_types(manifest: Manifest) -> dict[str, dict[Form, FeatureType]]:
    """Every feature, with the forms that it has: a preprocessing_fn may add or drop some."""
    types: dict[str, dict[Form, FeatureType]] = {n: {"raw": t} for n, t in manifest.raw.items()}
    for name, feature in manifest.transformed.items():
        types.setdefault(name, {})["transformed"] = feature
    return types


def is_label(statistics: Statistics, manifest: Manifest, name: str, form: Form) -> bool:
    """Whether the values are classes, as opposed to ids or measurements in whole numbers."""
    stats = statistics.overall(name, form)
    if not stats.classes:
        return False
    is_one_hot = stats.moments.size > stats.samples
    if is_one_hot or manifest.declares_label(name):
        return True
    if stats.samples < 2 * len(stats.classes):
        return False
    numbers = [label for label in stats.classes if isinstance(label, int)]
    if len(numbers) <= _FEW_CLASSES:
        return True
    return min(numbers) in (0, 1) and max(numbers) < 1.1 * len(numbers)
