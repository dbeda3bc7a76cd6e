"""The basis of a run that fits nothing: the dataset whose graph and raw types it takes over."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from arrayfeed import storage
from arrayfeed.config.model import Config
from arrayfeed.config.split import TRAIN
from arrayfeed.dataset.format import manifest as names
from arrayfeed.dataset.format.manifest import FitEntry
from arrayfeed.dataset.format.meaning import Meaning
from arrayfeed.dataset.read.contents import Contents
from arrayfeed.dataset.read.folder import Folder
from arrayfeed.errors import UsageError
from arrayfeed.job.fingerprint import digest
from arrayfeed.schema import FeatureType
from arrayfeed.stages.work_folder import Written
from arrayfeed_transforms import FeatureRecipe, Recipe, UserFunction

if TYPE_CHECKING:  # An unchanged rerun is spared these imports.
    from arrayfeed.stats.statistics import Statistics


@dataclass(frozen=True)
class Basis:
    contents: Contents

    @classmethod
    def at(cls, path: str) -> Self:
        return cls(Contents.of(Folder(path)))

    @property
    def raw(self) -> dict[str, FeatureType]:
        return {name: feature.raw for name, feature in self.contents.recipe.features.items()}

    @property
    def entry(self) -> FitEntry:
        manifest = self.contents.manifest
        own = FitEntry(dataset=self.contents.path, config=manifest.config, raw=manifest.raw)
        return manifest.fit or own

    @property
    def meanings(self) -> dict[str, tuple[Meaning, ...]]:
        return self.contents.manifest.meanings

    def digest(self, *, with_graph: bool) -> str:
        """Of the fit. A dataset that reuses it has the same, but need not have taken the graph."""
        files = sorted(self.contents.graph_files.items()) if with_graph else ()
        features = self.entry.config["features"]
        fitted = [
            [name, str(raw), features[name].get("steps"), features[name].get("dtype")]
            for name, raw in self.entry.raw.items()
        ]
        return digest([[file.checksum for _, file in files], fitted])

    def adopt(self, config: Config, function: UserFunction | None) -> Config:
        """The config with the dataset's steps and `dtype`, which it may repeat or leave out.

        It also gets the keys that decide what values mean, unless it has its own.
        """
        manifest, features = self.contents.manifest, dict(config.features)
        if function and digest(function.source) != manifest.fingerprint.get("preprocessing_fn"):
            raise self._differs("`preprocessing_fn`", "Its graph holds what it was built with")
        if not features.keys() & self.raw.keys():
            raise UsageError(
                f"The config has none of the features of `reuse_fit: {self.contents.path}`, "
                f"which are {', '.join(self.raw)}."
            )
        for name, feature in config.settled(self.raw).features.items():
            fitted = self.contents.recipe.features.get(name)
            if not fitted and name in manifest.transformed:
                raise UsageError(
                    f"The preprocessing_fn of {self.contents.path} computes a feature {name!r}. "
                    "Give the config's feature another name."
                )
            if feature.steps and feature.steps != (fitted.steps if fitted else ()):
                listed = self.entry.config["features"].get(name, {}).get("steps")
                has = json.dumps(listed) if listed else "none"
                raise self._differs(f"The `steps` of feature {name!r}", f"It has {has}")
            if fitted and feature.dtype not in (None, fitted.dtype):
                raise self._differs(f"The `dtype` of feature {name!r}", f"It has {fitted.dtype}")
            if fitted:
                own = {"steps": fitted.steps, "dtype": fitted.dtype}
                features[name] = feature.model_copy(update=own | self._open_keys(config, name))
        same = tuple(dict.fromkeys([*manifest.config.get("same", ()), *(config.same or ())]))
        decode = manifest.config.get("decode") if config.decode is None else config.decode
        return config.model_copy(
            update={"features": features, "same": same or None, "decode": decode}
        )

    def _open_keys(self, config: Config, name: str) -> dict[str, Any]:
        feature, keys = config.features[name], dict[str, Any]()
        built = self.contents.manifest.feature_config(name)
        if config.decode_of(name) is None:
            keys["decode"] = built.get("decode")
        if feature.missing is None and "missing" in built:
            keys["missing"] = tuple(built["missing"])
        if feature.shape is not None and feature.order is None:
            keys["order"] = built.get("order")
        return keys

    def _differs(self, what: str, has: str) -> UsageError:
        return UsageError(
            f"{what} must be as in `reuse_fit: {self.contents.path}`, or be left out. {has}."
        )

    def recipe(self, features: Mapping[str, FeatureRecipe]) -> Recipe:
        """With the features that these are `like`, though the run may lack them."""
        fitted = self.contents.recipe.features
        Recipe({name: own for name, own in features.items() if name not in fitted}).check()
        return Recipe({**features, **fitted})

    def graph_files(self, folder: str, folds: Sequence[int] = ()) -> tuple[Written, ...]:
        """The graph and those of these folds, checked, and copied unless `folder` has them."""
        entries = dict(self.contents.graph_files)
        for fold in folds:
            own = self.contents.of_fold(fold).graph_files.values()
            entries |= {entry.path: entry for entry in own}
        files = []
        for name, entry in entries.items():
            content, path = self.contents.read(entry.path), storage.join(folder, name)
            if folder != self.contents.path:
                storage.write_bytes(path, content)
            files.append(Written(path, entry.bytes, entry.checksum))
        return tuple(files)

    def statistics(self) -> "Statistics":
        from arrayfeed.stats.saved import from_document, load_statistics

        whole = Contents(self.contents.folder, self.contents.manifest)
        if whole.manifest.lists(names.GATHERED):
            return load_statistics(whole.read(names.GATHERED))
        return from_document(whole.statistics, whole.manifest)

    def training(self) -> "Statistics | None":
        """Of the samples that the graph was fitted on, if there are any."""
        from arrayfeed.stats.feature_stats import FeatureStats
        from arrayfeed.stats.saved import load_statistics

        contents = self.contents
        if contents.manifest.lists(names.TRAINING):
            return load_statistics(contents.read(names.TRAINING))
        if contents.manifest.fit or TRAIN not in contents.counts:
            return None
        training = self.statistics().only(TRAIN)
        for key in training.features if contents.fold is not None else ():
            if key[2] == "transformed":  # They were measured with the whole dataset's constants.
                training.features[key] = FeatureStats()
        return training
