# The image of Dataflow's workers. submit.sh sets both versions to those of the submitting machine.
ARG PYTHON_VERSION=3.11
ARG BEAM_VERSION=2.70.0

FROM apache/beam_python${PYTHON_VERSION}_sdk:${BEAM_VERSION} AS beam

# Only the launcher comes from Beam's image, whose many pinned packages would conflict with ours.
FROM python:${PYTHON_VERSION}-slim
COPY --from=beam /opt/apache/beam /opt/apache/beam

WORKDIR /opt/arrayfeed
COPY constraints.txt pyproject.toml README.md LICENSE ./
COPY pipeline pipeline
COPY transforms transforms
# Add here whatever else a reader or a preprocessing_fn imports.
RUN pip install --no-cache-dir --constraint constraints.txt ".[s3]"

WORKDIR /
ENV RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1
ENTRYPOINT ["/opt/apache/beam/boot"]
