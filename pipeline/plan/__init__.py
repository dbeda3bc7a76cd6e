"""From a config and the files' metadata to tasks. Nothing here imports Beam or TensorFlow."""
