"""Arrays of NumPy, PyTorch, JAX and TensorFlow behind one interface, the Array API."""
