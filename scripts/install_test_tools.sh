#!/usr/bin/env bash
# Install, with apt-get, the programs without which some tests skip. CI runs this first.
set -euo pipefail

missing=()
need() { command -v "$1" >/dev/null || missing+=("$2"); }
need chromium chromium  # The report, as a browser shows it.
need octave-cli octave  # MAT-files from a writer that is not ours.
need jar default-jdk-headless  # Flink.
need mvn maven
need ip iproute2  # A network in which the emulators reach nothing else.
[ ${#missing[@]} -gt 0 ] || exit 0

if ! command -v apt-get >/dev/null; then
  echo "There is no apt-get here, so the tests that need these will skip: ${missing[*]}" >&2
  exit 0
fi
as_root=(env DEBIAN_FRONTEND=noninteractive)
[ "$(id -u)" = 0 ] || as_root=(sudo "${as_root[@]}")
echo "Installing ${missing[*]}." >&2
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
