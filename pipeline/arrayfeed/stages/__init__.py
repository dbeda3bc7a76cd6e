"""The Beam jobs of a run: `read`, `scan`, `select`, `fit` and `write`.

Each of those modules holds its stage's plan, its DoFn, its PTransform, and last the function by
which the driver runs it. Task numbers and small results flow through them, and never arrays.
"""
