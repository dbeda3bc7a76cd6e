"""The input files: listing and pairing them, label tables, and the catalog of what they hold."""
