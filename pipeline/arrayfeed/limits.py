"""Sizes past which input is refused before anything is allocated. docs/inputs.md states them."""

MAX_NESTING = 32
"""Levels of cells, structs or groups in a file, and of lists and mappings in a config."""

MAX_CONFIG_BYTES = 2**20
MAX_CONFIG_VALUES = 200_000
"""Values in a config once its YAML aliases are expanded."""
