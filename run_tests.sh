#!/usr/bin/env bash
# ./run_tests.sh [pytest arguments]         lint, type-check, and run the quick tests
# ./run_tests.sh --all [pytest arguments]   the slow tests too: cluster, crashes, installation
set -euo pipefail
cd "$(dirname "$0")"
scripts/setup.sh dev

selection=(-m "not slow")
if [ "${1:-}" = --all ]; then
  selection=(-m "slow or not slow")
  shift
fi

.venv/bin/ruff check .
.venv/bin/ruff format --check --quiet .
.venv/bin/lint-imports --no-logo
.venv/bin/mypy
# Each of these processes and its children take about 2 GB.
.venv/bin/python -m pytest --numprocesses auto --maxprocesses 8 --dist loadfile "${selection[@]}" "$@"
