"""Comparing a request with the dataset that its output holds, by what each comes to."""

from dataclasses import replace

from arrayfeed.config.model import Config
from arrayfeed.config.recordings import NO_TIME
from arrayfeed.dataset.read.contents import Contents
from arrayfeed.errors import UsageError
from arrayfeed.job.fingerprint import digest, settings
from arrayfeed.job.prior import fit_digest
from arrayfeed.job.request import Request


def fingerprint_of(contents: Contents) -> dict[str, str]:
    """The parts that the manifest holds in full are digested anew, as a request's are."""
    manifest = contents.manifest
    found = {**manifest.fingerprint, "config": digest(settings(manifest.config))}
    if manifest.fit:
        found["reuse_fit"] = fit_digest(contents, with_graph=manifest.has_graph)
    return found


def as_built(request: Request, contents: Contents) -> Request:
    """With the keys that its config leaves open as the dataset has them, if they come to that."""
    config, manifest = request.config, contents.manifest
    features = dict(config.features)
    for name, feature in features.items():
        if feature.shape is not None and feature.order is None:
            order = manifest.feature_config(name).get("order")
            features[name] = feature.model_copy(update={"order": order})
    decode = manifest.config.get("decode") if config.decode is None else config.decode
    filled = config.model_copy(update={"features": features, "decode": decode})
    ignored_time = config.time is None and manifest.config.get("time") == NO_TIME
    if filled != config or ignored_time:
        is_decoded, has_time = _first_files_show(request)
        config = config if is_decoded else filled
        if ignored_time and not has_time:
            config = config.model_copy(update={"time": NO_TIME})
    config = _settled(config, contents)
    fingerprint = {**request.fingerprint, "config": digest(settings(config.resolved()))}
    return replace(request, config=config, fingerprint=fingerprint)


def _settled(config: Config, contents: Contents) -> Config:
    try:
        return config.settled(contents.manifest.raw)
    except (UsageError, IndexError):  # It does not fit the dataset's types, so it has changed.
        return config


def _first_files_show(request: Request) -> tuple[bool, bool]:
    """Whether `decode` or `order` matters where it is left open, and whether `time` does."""
    from arrayfeed.inputs.survey import survey  # Most reruns are spared this import.

    if request.reader or request.stash:
        return False, False
    try:
        catalog = survey(request.config, request.file_sets[:1], trial=True)
    except UsageError:
        return True, True
    pairs = zip(catalog.columns, catalog.infos[0], strict=True)
    is_decoded = any(column.decode is None and info.is_decoded for column, info in pairs)
    return is_decoded, catalog.time_role is not None
