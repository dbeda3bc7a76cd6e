"""Reading a finished dataset. Nothing here imports Beam or tf.Transform."""
