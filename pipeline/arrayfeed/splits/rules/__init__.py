"""The values of `split.method`. A new one is a subclass of Rule here, and a line in RULES."""

from arrayfeed.splits.rules import exact, ordered, stable
from arrayfeed.splits.rules.base import Rule

RULES: dict[str, type[Rule]] = {
    "exact": exact.Exact,
    "stable": stable.Stable,
    "ordered": ordered.Ordered,
}


def rule_named(method: str | None) -> type[Rule]:
    """What is carved from a given split is chosen as by `exact`, the default."""
    return RULES["exact" if method in (None, "given") else str(method)]
