"""The pages that are generated from docstrings, the config's models and the commands."""

from manual.reference import commands, config, python, steps

_NOTICE = "<!-- scripts/manual.sh generates this page from the source. Edit the source. -->"


def pages() -> dict[str, str]:
    """The text of each, by its path in the repository."""
    modules = {"config": config, "steps": steps, "commands": commands, "python": python}
    return {
        f"docs/reference/{name}.md": "\n\n".join([*filter(None, module.blocks()), _NOTICE]) + "\n"
        for name, module in modules.items()
    }
