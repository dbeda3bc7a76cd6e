"""A whole run: guard the output folder, run the stages in a process of their own, commit."""
