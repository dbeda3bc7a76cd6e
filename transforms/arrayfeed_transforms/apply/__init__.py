"""The fitted steps in use. Only a `Graph` needs TensorFlow, and nothing here needs Beam."""

from arrayfeed_transforms.apply.graph import Graph
from arrayfeed_transforms.apply.inverse import Inverse
from arrayfeed_transforms.apply.program import Program

__all__ = ["Graph", "Inverse", "Program"]
