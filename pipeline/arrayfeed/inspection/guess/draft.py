"""The keys of a config, with a comment on each guess, and those as YAML."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Draft:
    """A config, or one of its sections."""

    about: str = ""
    fields: dict[str, Any] = field(default_factory=dict)
    comments: dict[str, str] = field(default_factory=dict)
    hints: list[str] = field(default_factory=list)
    """Lines that stand as comments at its end."""

    def put(self, key: str, value: Any, guess: str = "") -> None:
        """A key without a value is left out."""
        if value not in (None, "", {}):
            comment = f"guess: {guess}" if guess else getattr(value, "about", "")
            self.fields[key], self.comments[key] = value, comment and f"  # {comment}"

    def replace(self, old: str, new: str) -> None:
        """In all its texts."""
        for key, value in self.fields.items():
            if isinstance(value, Draft):
                value.replace(old, new)
            else:
                self.fields[key] = json.loads(json.dumps(value).replace(old, new))

    def plain(self) -> dict[str, Any]:
        return {key: v.plain() if isinstance(v, Draft) else v for key, v in self.fields.items()}

    def lines(self) -> Iterator[str]:
        for key, value in self.fields.items():
            if isinstance(value, Draft):
                yield f"{flow(key)}:{self.comments[key]}"
                yield from (f"  {line}" for line in value.lines())
            else:
                yield f"{key}: {flow(value)}{self.comments[key]}"
        yield from (f"# {hint}" for hint in self.hints)


def flow(value: Any) -> str:
    """YAML on one line. The escapes that `printable_name` adds later are YAML's too."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(key)}: {flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(flow, value))}]"
    is_plain = isinstance(value, str) and re.fullmatch(r"[A-Za-z_/][\w/.-]*", value)
    is_word = str(value).lower() in ("null", "true", "false", "yes", "no", "on", "off")
    return str(value) if is_plain and not is_word else json.dumps(value, ensure_ascii=False)
