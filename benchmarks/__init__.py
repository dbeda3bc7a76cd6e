"""Compare arrayfeed with the alternatives. docs/performance.md gives the method."""
