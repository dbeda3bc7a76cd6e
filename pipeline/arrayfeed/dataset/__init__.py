"""The dataset's folder: `format` says what is in it, and `read` reads it back."""
