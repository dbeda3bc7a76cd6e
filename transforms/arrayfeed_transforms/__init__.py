"""The transform steps and the tf.Transform function that they make. No files, no runner.

Importing this package loads neither TensorFlow, Beam nor NumPy, so a config is checked at once.
"""

from arrayfeed_transforms.function import UserFunction
from arrayfeed_transforms.recipe import FeatureRecipe, Recipe
from arrayfeed_transforms.steps.registry import StepSpec

__all__ = ["FeatureRecipe", "Recipe", "StepSpec", "UserFunction"]
