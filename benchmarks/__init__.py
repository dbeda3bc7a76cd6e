"""Compare arrayfeed with the alternatives. docs/internals/performance.md gives the method."""
