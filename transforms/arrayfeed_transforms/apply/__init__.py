"""The fitted graph in use. It needs TensorFlow, and neither Beam nor tf.Transform."""

from arrayfeed_transforms.apply.graph import Graph
from arrayfeed_transforms.apply.inverse import Inverse

__all__ = ["Graph", "Inverse"]
