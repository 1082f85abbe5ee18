# Build from the top of the checkout: make docker-image
# torch's wheels bring their own CUDA libraries, so NVIDIA's smallest image is enough.
ARG BASE=nvidia/cuda:13.0.2-base-ubuntu24.04@sha256:2ab6381d970b211fb93853796dc6707eb8a72575a375c422b17cf4d8b2641701
FROM ${BASE}

# Triton, which torch uses for some GPU operations, compiles a C stub at run time.
# Ubuntu drops superseded packages from its archive, so pinned versions would soon stop building.
# hadolint ignore=DL3008
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates gcc libc6-dev python3 python3-dev python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/venv \
    && useradd --uid 10001 --user-group --home-dir /cache/home plumbench \
    && install -d -m 1777 /cache /work
ENV PATH=/opt/venv/bin:${PATH}

COPY docker/requirements.lock /opt/plumbench/
RUN pip install --no-cache-dir --require-hashes --only-binary=:all: --requirement /opt/plumbench/requirements.lock

COPY . /opt/plumbench/source
RUN pip install --no-cache-dir --no-index --no-build-isolation /opt/plumbench/source \
    && pip check \
    && rm -rf /opt/plumbench/source \
    && chmod a+r /opt/plumbench/requirements.lock

ARG BASE
ARG IMAGE=plumbench
# With --user there may be no passwd entry, so libraries get the name and the home from here.
ENV USER=plumbench \
    HOME=/cache/home \
    HF_HOME=/cache/huggingface \
    NUMBA_CACHE_DIR=/cache/numba \
    ORT_DISABLE_TELEMETRY=1 \
    PLUMBENCH_CACHE=/cache/plumbench \
    PLUMBENCH_IMAGE=${IMAGE} \
    PLUMBENCH_BASE_IMAGE=${BASE} \
    PLUMBENCH_LOCK_FILE=/opt/plumbench/requirements.lock

# Mount host folders on /work and /cache. They are not declared as VOLUMEs, which would be anonymous and not yours.
USER 10001:10001
WORKDIR /work
ENTRYPOINT ["plumbench", "bench"]
