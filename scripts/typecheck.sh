#!/usr/bin/env bash
# Run strict mypy on the source. mypy cannot follow the renaming of pipeline/ and transforms/,
# so it gets a tree of links that is laid out like the installed package.
set -euo pipefail
cd "$(dirname "$0")/.."
tree=$(mktemp -d)
trap 'rm -rf "$tree"' EXIT
mkdir "$tree/arrayfeed"
ln -s "$PWD"/pipeline/* "$PWD/transforms" "$tree/arrayfeed/"
MYPYPATH=$tree .venv/bin/mypy "$tree/arrayfeed" examples/*.py benchmarks |
  sed -E "s#^[^:]*/arrayfeed/transforms/#transforms/#; s#^[^:]*/arrayfeed/#pipeline/#"
