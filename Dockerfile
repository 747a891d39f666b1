# Runs the matrix as a user who is not root. BASE is any Debian or Ubuntu image. See docs/ci.md.
ARG BASE=debian:bookworm-slim
FROM ${BASE}

RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        ca-certificates git python3 python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home gradmatrix \
    && install -d -o gradmatrix -g gradmatrix /opt/venv /project

USER gradmatrix
WORKDIR /project
COPY --chown=gradmatrix:gradmatrix . .
RUN python3 -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir ".[dask]"

# With `--gpus all`, NVIDIA's container toolkit reads the second to mount the driver.
ENV PATH=/opt/venv/bin:$PATH NVIDIA_DRIVER_CAPABILITIES=compute,utility
ENTRYPOINT ["gradmatrix"]
CMD ["run"]
