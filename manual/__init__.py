"""Generates the manual's reference pages from the source, and builds its site."""
