"""Statistics of a dataset: gathered while it is written, merged, and saved as statistics.json."""
