#!/usr/bin/env bash
# Rewrite constraints.txt from pyproject.toml; needs uv. Arguments go to `uv pip compile`.
# Beam is held at the version of the Flink runner in deploy/flink/pom.xml: the two must match.
set -euo pipefail
cd "$(dirname "$0")/.."
uv pip compile --quiet pyproject.toml --extra dev --universal --python-version 3.11 \
  --constraints <(echo "apache-beam==2.70.0") --no-annotate --no-header -o constraints.txt "$@"
