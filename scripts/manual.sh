#!/usr/bin/env bash
# scripts/manual.sh         rewrite the generated pages, and build the site in build/manual/site
# scripts/manual.sh serve   the same, and show it at http://localhost:8000
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh dev
exec .venv/bin/python -m manual "$@"
