"""`arrayfeed inspect`: what some files hold, and a config to start from."""

from arrayfeed.cli.inspect.config import suggest_config
from arrayfeed.cli.inspect.tree import describe

__all__ = ["describe", "suggest_config"]
