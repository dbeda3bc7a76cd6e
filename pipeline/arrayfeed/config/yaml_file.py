"""A YAML file as plain values, with the forms that YAML would misread kept as text."""

import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from arrayfeed.errors import UsageError
from arrayfeed.schema import MAX_NESTING
from arrayfeed.text import encoding_of

MAX_CONFIG_BYTES = 2**20
MAX_CONFIG_VALUES = 200_000
"""Values in a config once its YAML aliases are expanded."""
_TAG = "tag:yaml.org,2002:"
_TOO_DEEP = f"is nested more than {MAX_NESTING} levels deep, or an alias refers to itself"
_STRAY_SPACES = re.compile(r"(?<![\w.)\xa0])\xa0+|\xa0+(?![\w(\xa0])")
"""Web pages and word processors put no-break spaces in. Only one within a name may be meant."""


def read_yaml(path: str) -> Any:
    text = _read_text(path)
    yaml = YAML(typ="safe", pure=True)
    try:
        root = yaml.compose(text)
        if root is None:
            raise UsageError(f"{path} is empty. `arrayfeed inspect FILE --config` writes a config.")
        _prepare(root, path)
        return SafeConstructor(loader=yaml).construct_document(root)
    except RecursionError:
        raise UsageError(f"{path} {_TOO_DEEP}.") from None
    except MarkedYAMLError as error:
        raise UsageError(_syntax_message(error, text, path)) from error
    except (YAMLError, ValueError, TypeError) as error:
        raise UsageError(f"{path} is not valid YAML: {str(error).splitlines()[0]}") from error


def _read_text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read the config {path}: {error.strerror}.") from error
    advice = "If it is a data file, `arrayfeed inspect FILE --config` writes a config for it."
    if len(content) > MAX_CONFIG_BYTES:
        raise UsageError(f"{path} is over {MAX_CONFIG_BYTES:,} bytes, a config's limit. {advice}")
    if not (encoding := encoding_of(content)):
        raise UsageError(f"{path} is not text. Save the config as UTF-8. {advice}")
    return _STRAY_SPACES.sub(lambda found: " " * len(found[0]), content.decode(encoding, "replace"))


def _prepare(root: Node, path: str) -> None:
    """Walk the tree as its aliases expand it, within the limits, and settle each node's type."""
    pending = [(root, 0)]
    seen = 1
    while pending:
        node, depth = pending.pop()
        if depth > MAX_NESTING:
            raise UsageError(f"{path} {_TOO_DEEP}.")
        if isinstance(node, ScalarNode):
            _settle_scalar(node, path)
            continue
        children = node.value
        if isinstance(node, MappingNode):
            _settle_keys(node, path)
            children = [child for pair in node.value for child in pair]
        seen += len(children)
        if seen > MAX_CONFIG_VALUES:
            raise UsageError(
                f"{path} expands to over {MAX_CONFIG_VALUES:,} values, a config's limit. "
                "Look for aliases that repeat one another."
            )
        pending.extend((child, depth + 1) for child in children)


def _settle_scalar(node: ScalarNode, path: str) -> None:
    """Dates, `007` and `2024_01` are names here: as numbers they would lose their spelling."""
    if node.style:
        return
    if node.tag == _TAG + "timestamp" or re.fullmatch(r"0\d+|\d+(_\d+)+", node.value):
        node.tag = _TAG + "str"
    if node.value.startswith(("\u201c", "\u2018")):
        raise UsageError(
            f"{path}, line {node.start_mark.line + 1}: found curly quotes, which YAML takes as "
            "part of the text. Retype the line with straight quotes."
        )


def _settle_keys(node: MappingNode, path: str) -> None:
    lines: dict[str, int] = {}
    for key, _ in node.value:
        line = key.start_mark.line + 1
        if not isinstance(key, ScalarNode):
            raise UsageError(
                f"{path}, line {line}: a key must be a name. Put quotes around a value that "
                "starts with { or [."
            )
        if key.value in lines:
            raise UsageError(
                f"{path}, line {line}: duplicate key {key.value!r}, first given on line "
                f"{lines[key.value]}. Keep one."
            )
        lines[key.value] = line
        if key.tag != _TAG + "merge":
            key.tag = _TAG + "str"


def _syntax_message(error: MarkedYAMLError, text: str, path: str) -> str:
    number = (error.problem_mark or error.context_mark).line
    line = "".join(text.splitlines()[number : number + 1])
    advice = ""
    if "\t" in line:
        advice = " Use spaces, not tabs."
    elif "\\" in line and '"' in line:
        advice = " Put a value with backslashes in single quotes."
    elif re.search(r"\w\{|\*|\{split\}", line):
        advice = " Put quotes around a path that has { } or *."
    problem = error.problem or error.context
    return f"{path}, line {number + 1}: not valid YAML: {problem}.{advice}\n  {line.strip()}"
