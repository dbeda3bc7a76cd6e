"""The preprocessing_fn and its analyzers. Importing these loads tf.Transform and Beam."""
