"""Exists for `graph.layer` alone."""
