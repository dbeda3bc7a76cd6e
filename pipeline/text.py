"""Names and sizes as messages, the terminal and the report show them."""


def printable(text: str) -> str:
    """With escapes for what is invisible, reorders its neighbours or could steer a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def printable_name(name: str) -> str:
    """`printable`, and on one line."""
    return name if name.isprintable() else printable(name).replace("\n", "\\n")


def format_bytes(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.2f} TB"
