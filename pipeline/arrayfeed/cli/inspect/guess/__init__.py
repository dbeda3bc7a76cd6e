"""Guessing a config, from where the bytes are and from what the files tell.

1. `inputs` groups the files into those that are more of the same, and their partners.
2. `candidates` looks at each array that could be a feature.
3. `cuts` lists the ways to cut the largest arrays, each with the arrays that line up with it.
4. `evidence` gives each of those a score.
5. `draft` writes a cut as a config, and `trial` checks it as a run would.

`given` finds the names of given splits, and `words` has what names tend to mean.
"""
