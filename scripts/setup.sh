#!/usr/bin/env bash
# Make or update .venv: `setup.sh` for running, `setup.sh dev` for the tests and benchmarks too.
# Uses uv where present and pip otherwise. PYTHON names an interpreter to use.
set -euo pipefail
cd "$(dirname "$0")/.."
extra=${1:-}

fail() { echo "Error: $*" >&2; exit 1; }

case "$(uname -s) $(uname -m)" in
  "Linux x86_64" | "Darwin arm64") ;;
  *) fail "tf.Transform has packages only for x86-64 Linux and Apple-silicon macOS, and this is" \
    "$(uname -s) $(uname -m). On Windows use WSL 2, and elsewhere an x86-64 container." ;;
esac

supported() { "$1" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))' 2>/dev/null; }

find_python() {
  for candidate in ${PYTHON:-python3 python3.11 python3.12 python3.13 python}; do
    if supported "$candidate"; then "$candidate" -c 'import sys; print(sys.executable)'; return; fi
  done
  fail "arrayfeed needs Python 3.11, 3.12 or 3.13, and found" \
    "$("${PYTHON:-python3}" --version 2>&1 || true). Install one, or name it: PYTHON=/path/to/python"
}

wanted=$({ pwd; cat pyproject.toml constraints.txt; } | cksum)
if supported .venv/bin/python && grep -qsxF -e "$wanted $extra" -e "$wanted dev" .venv/installed; then
  exit 0
fi

if ! supported .venv/bin/python; then
  python=$(find_python)
  if command -v uv >/dev/null; then
    # With pip, which the manual uses to add PyTorch, JAX or Matplotlib.
    uv venv --quiet --seed --allow-existing --python "$python" .venv
  else
    "$python" -m venv .venv || fail "$python cannot make a venv. On Debian, install python3-venv."
  fi
fi

echo "Installing into .venv. The first time, this takes a few minutes, and 3 GB of disk." >&2
project=".${extra:+[$extra]}"
if command -v uv >/dev/null; then
  # Without bytecode, importing tf.Transform takes three times as long.
  uv pip install --quiet --python .venv/bin/python --compile-bytecode -c constraints.txt -e "$project"
else
  [ -x .venv/bin/pip ] || .venv/bin/python -m ensurepip --default-pip >/dev/null
  .venv/bin/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e "$project"
fi
.venv/bin/python -m compileall -q pipeline transforms
echo "$wanted $extra" >.venv/installed
