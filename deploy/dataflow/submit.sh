#!/usr/bin/env bash
# Build the workers' image from this checkout, unless it is there already, and run a config on it.
#
#   PROJECT=my-project REGION=us-central1 BUCKET=my-bucket deploy/dataflow/submit.sh CONFIG [...]
#
# Further arguments go to `arrayfeed run`. docs/guides/dataflow.md has the one-time setup.
set -euo pipefail

if [[ $# -eq 0 || -z ${PROJECT:-} || -z ${REGION:-} || -z ${BUCKET:-} ]]; then
  echo "Usage: PROJECT=... REGION=... BUCKET=... $0 CONFIG [options of arrayfeed run]" >&2
  exit 2
fi
command -v gcloud >/dev/null || { echo "gcloud was not found. Install Google's CLI." >&2; exit 1; }
root=$(cd "$(dirname "$0")/../.." && pwd)
python=${PYTHON:-$root/.venv/bin/python}
bucket=gs://${BUCKET#gs://}
context=$(mktemp -d)
trap 'rm -rf "$context"' EXIT

# The image gets this source, this Python and these versions of every package. Its tag is a digest
# of them all, so an image that no longer matches is never used.
tag=$("$python" - "$root" "$context" <<'EOF'
import hashlib, re, shutil, sys
from importlib import metadata
from pathlib import Path

root, context = map(Path, sys.argv[1:])
for name in ("pipeline", "transforms"):
    shutil.copytree(root / name, context / name, ignore=shutil.ignore_patterns("__pycache__"))
for name in ("pyproject.toml", "README.md", "LICENSE"):
    shutil.copy(root / name, context)

pins = {f"{d.name}=={d.version}\n" for d in metadata.distributions() if d.name != "arrayfeed"}
(context / "constraints.txt").write_text("".join(sorted(pins)))

recipe = (root / "deploy/dataflow/Dockerfile").read_text()
versions = {"PYTHON": "%d.%d" % sys.version_info[:2], "BEAM": metadata.version("apache-beam")}
for name, version in versions.items():
    recipe = re.sub(f"(?m)^(ARG {name}_VERSION)=.*", rf"\1={version}", recipe)
(context / "Dockerfile").write_text(recipe)

digest = hashlib.sha256()
for path in sorted(filter(Path.is_file, context.rglob("*"))):
    digest.update(bytes(path.relative_to(context)) + b"\0" + path.read_bytes())
print(digest.hexdigest()[:16])
EOF
)
image=$REGION-docker.pkg.dev/$PROJECT/${REPOSITORY:-arrayfeed}/worker:$tag

if ! gcloud artifacts docker images describe "$image" --project "$PROJECT" >/dev/null 2>&1; then
  echo "Building $image" >&2
  # Only a viewer of the whole project may read Cloud Build's own bucket of logs.
  gcloud builds submit "$context" --tag "$image" --project "$PROJECT" --timeout 30m \
    --gcs-log-dir "${bucket%/}/build/logs" --gcs-source-staging-dir "${bucket%/}/build/source" >&2
fi

"$(dirname "$python")/arrayfeed" run "$1" --runner DataflowRunner --project "$PROJECT" \
  --region "$REGION" --temp_location "${bucket%/}/dataflow" --sdk_container_image "$image" "${@:2}"
