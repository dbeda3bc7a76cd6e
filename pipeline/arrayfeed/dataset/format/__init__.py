"""The dataset folder's format, defined once for the writer and the readers."""
