"""Warnings about what spoils training. `repr` makes every name in them safe to print."""

from collections.abc import Iterator, Sequence

import numpy as np

from arrayfeed.dataset.format.manifest import SKIPPED, Manifest
from arrayfeed.schema import NETCDF_FILL, FeatureType
from arrayfeed.stats import chance, roles
from arrayfeed.stats.classes import ClassCounts
from arrayfeed.stats.copies import copies_across_folds, find_copies
from arrayfeed.stats.feature_stats import FeatureStats
from arrayfeed.stats.statistics import Statistics
from arrayfeed.stats.values import ValueStats
from arrayfeed.text import counted, some_of

_TRAIN = "train"
_ORIGINAL = "the original dataset's 'train'"
_MAX_LISTED = 8
_ABOUT_COPIES = (
    "Scores will look too good. Remove the copies, or keep them together with `group_by`."
)
_SPREADING = ("filter", "resample", "stft", "rfft", "fft", "ifft", "mel")
# Fewer samples than these may share one value by chance.
_ENOUGH_TO_VARY = 5
_ENOUGH_TO_VARY_IN_TRAIN = 20


def find_warnings(
    statistics: Statistics, manifest: Manifest, training: Statistics | None = None
) -> list[str]:
    """`training` is of the `train` that another dataset's graph was fitted on."""
    warnings = [*_skipped(manifest), *_not_finite(statistics, manifest)]
    warnings += _never_written(statistics, manifest)
    others = [split for split in manifest.splits if split != _TRAIN]
    if training:
        warnings += _drift_from(training, statistics, manifest)
        warnings += _duplicates(training, _ORIGINAL, statistics, list(manifest.splits), manifest)
    if not training or _TRAIN in manifest.splits:
        warnings += _spoil_learning(statistics, manifest)
    if copies := copies_across_folds(statistics, manifest):
        warnings.append(f"{copies.in_words()} {_ABOUT_COPIES}")
    return [*warnings, *_duplicates(statistics, repr(_TRAIN), statistics, others, manifest)]


def _spoil_learning(statistics: Statistics, manifest: Manifest) -> list[str]:
    warnings = list(_constant(statistics, manifest))
    drifted: dict[str, list[str]] = {}
    for name in manifest.transformed:
        if _is_identifier(statistics, manifest, name):
            continue
        by_split = statistics.by_split(name, "transformed", manifest.splits)
        has_classes = roles.is_label(statistics, manifest, name, "transformed")
        if has_classes:
            warnings += _start_at_one(statistics, manifest, name)
            if missing := _missing_classes(statistics, manifest, name):
                warnings += missing
                continue
        train = by_split.pop(_TRAIN, FeatureStats())
        for split, stats in by_split.items():
            if _is_far(train, stats, has_classes):
                drifted.setdefault(split, []).append(name)
    return warnings + [_drift(split, names, repr(_TRAIN)) for split, names in drifted.items()]


def _drift_from(training: Statistics, statistics: Statistics, manifest: Manifest) -> Iterator[str]:
    """In either form, since steps can hide a change as well as bring it out."""
    for split in manifest.splits:
        names = [
            name
            for name, forms in roles.feature_types(manifest).items()
            if not _is_identifier(training, manifest, name)
            and any(
                _is_far(
                    training.in_split(_TRAIN, name, form),
                    statistics.in_split(split, name, form),
                    roles.is_label(training, manifest, name, form),
                )
                for form in forms
            )
        ]
        if names:
            yield _drift(split, names, _ORIGINAL)


def _skipped(manifest: Manifest) -> Iterator[str]:
    counts = {"file": manifest.skipped_files, "sample": manifest.skipped_samples}
    if skipped := " and ".join(counted(n, noun) for noun, n in counts.items() if n):
        yield f"Skipped {skipped} that could not be read. {SKIPPED} gives the reasons."


def _not_finite(statistics: Statistics, manifest: Manifest) -> Iterator[str]:
    for name, forms in roles.feature_types(manifest).items():
        found = {form: _bad_values(statistics.overall(name, form).moments) for form in forms}
        if loaded := found.get("transformed"):
            remedy = "The step `fill_missing` replaces them."
            spreading = next((step for step in _SPREADING if manifest.has_step(name, step)), None)
            if spreading and found.get("raw"):
                remedy = (
                    f"The input has {found.get('raw')}, which `{spreading}` spreads. Put "
                    "`fill_missing` before that step."
                )
            yield f"Feature {name!r} has {loaded}, which can make a loss NaN. {remedy}"
        elif found.get("raw"):
            yield f"Feature {name!r} has {found['raw']} in the input, and none once transformed."


def _never_written(statistics: Statistics, manifest: Manifest) -> Iterator[str]:
    """Arrays that were copied out of NetCDF may still hold this value, and say nothing of it."""
    for name in manifest.raw:
        decode = manifest.feature_config(name).get("decode", manifest.config.get("decode"))
        if decode is not False and statistics.overall(name, "raw").moments.high == NETCDF_FILL:
            yield (
                f"Feature {name!r} holds {NETCDF_FILL:.3g}, which NetCDF stores where nothing was "
                f"written. `missing: [{NETCDF_FILL}]` reads that as NaN."
            )


def _bad_values(moments: ValueStats) -> str:
    counts = {"NaN value": moments.nan_count, "infinite value": moments.inf_count}
    found = " and ".join(counted(n, noun) for noun, n in counts.items() if n)
    return found and f"{found} among {moments.size:,}"


def _constant(statistics: Statistics, manifest: Manifest) -> Iterator[str]:
    everywhere, in_train = [], []
    for name, feature in manifest.transformed.items():
        if manifest.names_groups(name):
            continue
        overall = statistics.overall(name, "transformed")
        train = statistics.in_split(_TRAIN, name, "transformed")
        if overall.samples >= _ENOUGH_TO_VARY and _is_constant(overall, feature):
            everywhere.append(name)
        elif train.samples >= _ENOUGH_TO_VARY_IN_TRAIN and _is_constant(train, feature):
            in_train.append(name)
    for names, scope in ((everywhere, "every sample"), (in_train, f"every sample of {_TRAIN!r}")):
        if names:
            subject = "Feature {} is" if len(names) == 1 else "Features {} are"
            yield (
                f"{subject.format(_listed(names))} constant: the same in {scope}, "
                "with nothing to learn from. Check the path and the steps."
            )


def _is_constant(stats: FeatureStats, feature: FeatureType) -> bool:
    # One value in samples of several shapes is constant too, unlike one magnitude or length.
    has_one_value = stats.moments.low == stats.moments.high
    return stats.common_hash is not None or (
        has_one_value and not (feature.is_complex or feature.is_text)
    )


def _is_identifier(statistics: Statistics, manifest: Manifest, name: str) -> bool:
    """Whether a feature numbers the samples or names their groups, and so differs by design."""
    if manifest.names_groups(name):
        return True
    if name not in manifest.raw or manifest.declares_label(name):
        return False
    raw = statistics.overall(name, "raw")
    if not manifest.raw[name].is_scalar:
        return False
    if manifest.group_by and raw.classes:
        by_split = statistics.by_split(name, "raw", manifest.splits).values()
        if sum(len(stats.classes or ()) for stats in by_split) == len(raw.classes):
            return True
    if manifest.raw[name].is_text:
        return not roles.is_label(statistics, manifest, name, "raw")
    values = raw.draw.finite()
    is_dense = (raw.moments.high - raw.moments.low) * (manifest.sample or 1) < 10 * raw.samples
    return is_dense and np.array_equal(np.unique(np.rint(values)), values)


def _start_at_one(statistics: Statistics, manifest: Manifest, name: str) -> Iterator[str]:
    classes = statistics.overall(name, "transformed").classes or {}
    is_numbered = (manifest.raw.get(name) or manifest.transformed[name]).is_scalar
    if (
        is_numbered
        and not manifest.has_step(name, "vocabulary")
        and chance.zero_is_missing(classes)
    ):
        yield (
            f"The labels of feature {name!r} start at 1 and run to {max(classes)}, but Keras and "
            "PyTorch count classes from 0. The step `vocabulary` renumbers them."
        )


def _missing_classes(statistics: Statistics, manifest: Manifest, name: str) -> list[str]:
    # Raw labels are the ones that the user knows, unless the steps regroup them.
    raw, loaded = (statistics.overall(name, form).classes or {} for form in ("raw", "transformed"))
    is_renamed = sorted(raw.values()) == sorted(loaded.values())
    overall: ClassCounts = raw if is_renamed else loaded
    by_split = statistics.by_split(name, "raw" if is_renamed else "transformed", manifest.splits)
    is_given = manifest.split_method == "given"
    remedy = "" if is_given else " `stratify_by` keeps the classes' shares alike in every split."
    return [
        f"Split {split!r} is missing {'class' if len(missing) == 1 else 'classes'} "
        f"{_listed(missing)} of feature {name!r}.{remedy}"
        for split, stats in by_split.items()
        if (missing := chance.missing_classes(stats.classes or {}, overall))
    ]


def _is_far(train: FeatureStats, other: FeatureStats, has_classes: bool) -> bool:
    if has_classes:
        return chance.shares_differ(train.classes or {}, other.classes or {})
    return chance.values_differ(train, other)


def _drift(split: str, names: list[str], baseline: str) -> str:
    return (
        f"In split {split!r}, the distribution of {_features(names)} is far from that in "
        f"{baseline}. Compare their histograms in the report."
    )


def _duplicates(
    training: Statistics,
    baseline: str,
    statistics: Statistics,
    splits: Sequence[str],
    manifest: Manifest,
) -> Iterator[str]:
    """Copies, in these `splits` of `statistics`, of the training samples that `baseline` names."""
    for split in splits:
        if copies := find_copies(training, statistics, split, manifest):
            yield f"{copies.in_words(baseline)} {_ABOUT_COPIES}"


def _features(names: Sequence[str]) -> str:
    return f"{'feature' if len(names) == 1 else 'features'} {_listed(names)}"


def _listed(items: Sequence[object]) -> str:
    return some_of(list(map(repr, items)), _MAX_LISTED)
