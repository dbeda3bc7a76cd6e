"""Every command and its options."""

from collections.abc import Iterator
from typing import Any

import typer

from arrayfeed.cli.main import app
from manual.reference.markdown import fenced, table

_INTRODUCTION = """\
# Commands

```sh
arrayfeed inspect my_data/ --config > config.yaml
arrayfeed run config.yaml
```

Results go to stdout, and progress and messages to stderr. Paths on the command line start at the
current folder. Every command takes `--help`, and `arrayfeed --version` shows the version.

| Exit status | Meaning |
|---|---|
| 0 | Done |
| 2 | The command line, the config or the input is at fault |
| 1 | Anything else, damage found by `verify` included |
| 130 | Interrupted |"""


def blocks() -> Iterator[str]:
    yield _INTRODUCTION
    group: Any = typer.main.get_command(app)
    for name, command in group.commands.items():
        usage = [_written(parameter) for parameter in command.params if parameter.required]
        yield from (f"## {name}", fenced("sh", " ".join(["arrayfeed", name, *usage])), command.help)
        yield table(["Argument", "Meaning"], map(_row, command.params))


def _written(parameter: Any) -> str:
    flags = parameter.opts if parameter.param_type_name == "option" else []
    return " ".join(filter(None, [*flags, parameter.metavar]))


def _row(parameter: Any) -> list[str]:
    default = f" Default: `{parameter.default}`." if parameter.default else ""
    return [f"`{_written(parameter)}`", parameter.help + default]
