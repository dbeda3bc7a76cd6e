"""The `arrayfeed` command."""
