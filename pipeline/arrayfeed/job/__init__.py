"""A whole run: guard the output folder, run the phases in a process of their own, commit."""
