"""The keys of a config, with a comment on each guess, and those as YAML."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Draft:
    """A config, or one of its sections."""

    fields: dict[str, Any] = field(default_factory=dict)
    comments: dict[str, str] = field(default_factory=dict)
    hints: list[str] = field(default_factory=list)
    """Lines that stand as comments at its end."""

    def put(self, key: str, value: Any, comment: str = "") -> None:
        self.fields[key], self.comments[key] = value, comment

    def section(self, key: str, comment: str = "") -> "Draft":
        self.put(key, section := Draft(), comment)
        return section

    def plain(self) -> dict[str, Any]:
        return {
            k: content.plain() if isinstance(content, Draft) else content
            for k, content in self.fields.items()
        }

    def lines(self) -> Iterator[str]:
        for key, value in self.fields.items():
            comment = f"  # {self.comments[key]}" if self.comments[key] else ""
            if isinstance(value, Draft):
                yield f"{flow(key)}:{comment}"
                yield from (f"  {line}" for line in value.lines())
            else:
                yield f"{key}: {flow(value)}{comment}"
        yield from (f"# {hint}" for hint in self.hints)


def flow(value: Any) -> str:
    """YAML on one line. The escapes that `printable_name` adds later are YAML's too."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(key)}: {flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(flow, value))}]"
    is_plain = isinstance(value, str) and re.fullmatch(r"[A-Za-z_/][\w/.-]*", value)
    if is_plain and value.lower() not in ("null", "true", "false", "yes", "no", "on", "off"):
        return str(value)
    return json.dumps(value, ensure_ascii=False)
