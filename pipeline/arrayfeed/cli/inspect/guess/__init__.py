"""Guessing a config, from where the bytes are and from what the files tell.

1. `inputs` groups the files into those that are more of the same, and their partners.
2. `probe` looks at the arrays that could be features, the `candidates`.
3. `cuts` lists the ways to cut the largest arrays, each with the arrays that line up with it.
4. `evidence` gives each of those a score.
5. `proposal` writes a cut as a `draft` of a config, and `trial` checks that as a run would.

`choice` takes these steps. `given` finds the names of given splits, `constants` what must be the
same in all files, and `splitting` which samples belong together. `words` has what names tend to
mean.
"""
