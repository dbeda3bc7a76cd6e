"""Guessing a config, by the rules that docs/internals/decisions.md states.

1. `inputs` groups the files into those that are more of the same, and their partners.
2. `probe` looks at the arrays that could be features, the `candidates`.
3. `cuts` lists the ways to cut the largest arrays, each with all that has as many entries.
4. `rules` puts those in order, `recordings` adds windows, and `file_labels` what names tell.
5. `proposal` writes a cut as a `draft` of a config, with its `features` and its `splitting`.

`choice` takes these steps. `given` finds given splits, and `words` has what names tend to mean.
"""
