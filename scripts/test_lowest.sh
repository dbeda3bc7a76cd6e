#!/usr/bin/env bash
# Run the quick tests on the lowest versions that pyproject.toml allows; needs uv.
# Arguments go to pytest. The environment is made in a temporary folder, and takes 3 GB.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Only the direct dependencies are held down. Those of the tests may be any that suit them.
uv pip compile --quiet pyproject.toml --extra s3 --python-version 3.11 --resolution lowest-direct \
  --annotation-style line --no-header | grep 'pyproject.toml' | cut -d' ' -f1 | tee "$scratch/lowest.txt"
uv venv --quiet --python 3.11 "$scratch/venv"
uv pip install --quiet --python "$scratch/venv" --compile-bytecode -c "$scratch/lowest.txt" -e ".[dev]"
"$scratch/venv/bin/python" -m pytest --numprocesses 2 --dist loadfile -m "not slow" "$@"
