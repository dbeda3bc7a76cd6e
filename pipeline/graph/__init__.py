"""The fitted graph in use. It needs TensorFlow, and neither Beam nor tf.Transform."""

from arrayfeed.graph.graph import Graph
from arrayfeed.graph.saved import TRANSFORM_FN

__all__ = ["TRANSFORM_FN", "Graph"]
