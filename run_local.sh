#!/usr/bin/env bash
# ./run_local.sh                build a dataset from a small sample MATLAB file
# ./run_local.sh CONFIG [...]   arrayfeed run CONFIG ...
set -euo pipefail
root=$(cd "$(dirname "$0")" && pwd)
"$root/scripts/setup.sh"
if [ $# -eq 0 ]; then
  "$root/.venv/bin/python" "$root/examples/sample_data.py" w1 >&2
  set -- "$root/configs/matlab_cells.yaml"
fi
exec "$root/.venv/bin/arrayfeed" run "$@"
