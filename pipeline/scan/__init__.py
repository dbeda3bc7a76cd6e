"""The scan: sources that cannot be read at random are decoded, once, into spool files."""
