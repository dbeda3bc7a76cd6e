"""The config: its models, and how a file or a dict becomes one. Nothing heavy is imported."""
