#!/usr/bin/env bash
# ./run_tests.sh [pytest arguments]          lint, type-check, and run the quick tests
# ./run_tests.sh --slow [pytest arguments]   the slow tests too: cluster, crashes, installation
# ./run_tests.sh --all [pytest arguments]    and the exhaustive ones, which CI has no time for
set -euo pipefail
cd "$(dirname "$0")"
scripts/setup.sh dev

case "${1:-}" in
  --all) selection="slow or not slow"; shift ;;
  --slow) selection="not exhaustive"; shift ;;
  *) selection="not slow" ;;
esac

.venv/bin/ruff check .
.venv/bin/ruff format --check --quiet .
.venv/bin/lint-imports --no-logo
.venv/bin/mypy
# Each of these processes and its children take about 2 GB. xdist's own order would put the
# files with few, long tests last, and leave the other processes idle meanwhile.
.venv/bin/python -m pytest --numprocesses auto --maxprocesses 8 --dist loadfile \
  --no-loadscope-reorder -m "$selection" "$@"
