"""Folders from `tf.data.Dataset.save`, read without the seconds that importing TensorFlow takes."""
