"""The named checks on steps: for what would run, and give values that nobody meant."""

from arrayfeed.config.model import Config
from arrayfeed.errors import UsageError, to_accept
from arrayfeed.stages.graph import FittedGraph
from arrayfeed_transforms import Recipe
from arrayfeed_transforms.apply.rounding import Linear, rounded_features
from arrayfeed_transforms.recipe import Link, sentence
from arrayfeed_transforms.steps.label_faults import label_faults
from arrayfeed_transforms.steps.labels import Vocabulary
from arrayfeed_transforms.steps.pad import PadOrCrop

_SHOWN = 5


def check_padding(config: Config, recipe: Recipe) -> None:
    """Constants for each sample are found within the graph, which takes padding for true zeros."""
    for link in _links(recipe) if "padding" not in config.accept else ():
        is_fitted_to_each = link.per_sample and link.skips_padding
        if is_fitted_to_each and _has_padded_windows(config, link.id[0]):
            problem = (
                "within each sample would count the zeros of `window.pad` as values. Use "
                "`pad: reflect`, or fit it on all samples"
            )
            raise UsageError(f"{sentence(link.id, link.step, problem)} {to_accept('padding')}")


def check_labels(config: Config, fitted: FittedGraph) -> None:
    recipe, graph = fitted.recipe, fitted.load()
    for link in _links(recipe) if "labels" not in config.accept else ():
        if not (isinstance(link.step, Vocabulary) and link.given.is_text) or link.step.values:
            continue
        name, position = link.id
        is_padded = _has_padded_windows(config, name) or any(
            isinstance(step, PadOrCrop) for step in recipe.features[name].steps[:position]
        )
        labels = graph.constants[link.id]["values"].tolist()
        if faults := list(label_faults(label for label in labels if label or not is_padded)):
            problem = (
                f"found {'; '.join(faults[:_SHOWN])}. Mend the labels, keep the true ones with "
                f"`where: {{{name}: {{in: [...]}}}}`, or list them all in `vocabulary: [...]`"
            )
            raise UsageError(f"{sentence(link.id, link.step, problem)} {to_accept('labels')}")


def to_check_for_rounding(config: Config, recipe: Recipe) -> dict[str, Linear]:
    return {} if "rounding" in config.accept else rounded_features(recipe, config.features)


def _links(recipe: Recipe) -> list[Link]:
    return [link for name in recipe.features for link in recipe.chain(name)]


def _has_padded_windows(config: Config, feature: str) -> bool:
    return bool(config.window and config.window.pad == "zero" and config.features[feature].is_cut)
