# One target an image: docker build --file images/Dockerfile --target tracing .
# Libraries come first and the source last, so that a change of source rebuilds little.

# Any Debian-like image with Python 3.11 and libstdc++.
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS installer
# The optional secret `ca` holds the certificates of a private package index or proxy.
RUN --mount=type=secret,id=ca \
    if [ -s /run/secrets/ca ]; then export PIP_CERT=/run/secrets/ca; fi \
    && python3 -m venv /opt/uv && /opt/uv/bin/pip install --quiet --no-cache-dir uv==0.14.0
COPY images/install /opt/uv/bin/install

FROM ${BASE_IMAGE} AS imaging
RUN python3 -m venv --without-pip /opt/venv
COPY images/locks/imaging.txt /opt/locks/
RUN --mount=type=bind,from=installer,source=/opt/uv,target=/opt/uv --mount=type=secret,id=ca \
    /opt/uv/bin/install --no-deps --requirement /opt/locks/imaging.txt
# Kernels are compiled for a class of CPU, since the cluster's is not the builder's.
ARG KERNEL_CPU=x86-64-v3
ENV PATH=/opt/angioflow/bin:/opt/venv/bin:$PATH PYTHONPATH=/opt/angioflow PYTHONUNBUFFERED=1 \
    HOME=/tmp USER=angioflow \
    NUMBA_CPU_NAME=${KERNEL_CPU} NUMBA_CPU_FEATURES="" NUMBA_CACHE_DIR=/tmp/kernels
ENTRYPOINT ["with-kernels", "angioflow"]

FROM imaging AS tools-libraries
COPY images/locks/tools.txt /opt/locks/
RUN --mount=type=bind,from=installer,source=/opt/uv,target=/opt/uv --mount=type=secret,id=ca \
    /opt/uv/bin/install --no-deps --requirement /opt/locks/tools.txt

FROM tools-libraries AS kernels
COPY shared/angioflow services/angioflow /opt/angioflow/angioflow/
COPY workflows/angioflow /opt/angioflow/angioflow
COPY images/compile_kernels.py /tmp/
# Reports ask for the package's version, and this part of the source is not installed.
RUN mkdir /tmp/angioflow-0.dist-info && echo 'Version: 0' > /tmp/angioflow-0.dist-info/METADATA \
    && NUMBA_CACHE_DIR=/opt/kernels python /tmp/compile_kernels.py && chmod -R a+rX /opt/kernels

FROM imaging AS source
COPY pyproject.toml /src/
COPY shared /src/shared
COPY services /src/services
COPY workflows /src/workflows
RUN --mount=type=bind,from=installer,source=/opt/uv,target=/opt/uv --mount=type=secret,id=ca \
    touch /src/README.md && /opt/uv/bin/install --no-deps --target /opt/angioflow /src
COPY images/with-kernels /opt/angioflow/bin/
COPY --from=kernels /opt/kernels /opt/angioflow/kernels

FROM tools-libraries AS tools
COPY --from=source /opt/angioflow /opt/angioflow
USER 10001:10001

FROM imaging AS registration
COPY images/locks/registration.txt /opt/locks/
RUN --mount=type=bind,from=installer,source=/opt/uv,target=/opt/uv --mount=type=secret,id=ca \
    /opt/uv/bin/install --no-deps --requirement /opt/locks/registration.txt
COPY --from=source /opt/angioflow /opt/angioflow
USER 10001:10001

FROM imaging AS separation
COPY images/locks/separation.txt /opt/locks/
RUN --mount=type=bind,from=installer,source=/opt/uv,target=/opt/uv --mount=type=secret,id=ca \
    /opt/uv/bin/install --no-deps --requirement /opt/locks/separation.txt
COPY --from=source /opt/angioflow /opt/angioflow
USER 10001:10001

FROM imaging AS tracing
COPY images/locks/tracing.txt /opt/locks/
RUN --mount=type=bind,from=installer,source=/opt/uv,target=/opt/uv --mount=type=secret,id=ca \
    /opt/uv/bin/install --no-deps --requirement /opt/locks/tracing.txt
COPY --from=source /opt/angioflow /opt/angioflow
USER 10001:10001

FROM imaging AS dataset-builder
COPY images/locks/dataset-builder.txt /opt/locks/
RUN --mount=type=bind,from=installer,source=/opt/uv,target=/opt/uv --mount=type=secret,id=ca \
    /opt/uv/bin/install --no-deps --requirement /opt/locks/dataset-builder.txt
COPY --from=source /opt/angioflow /opt/angioflow
USER 10001:10001

FROM imaging AS evaluator
COPY images/locks/evaluator.txt /opt/locks/
RUN --mount=type=bind,from=installer,source=/opt/uv,target=/opt/uv --mount=type=secret,id=ca \
    /opt/uv/bin/install --no-deps --requirement /opt/locks/evaluator.txt
COPY --from=source /opt/angioflow /opt/angioflow
USER 10001:10001

FROM imaging AS black-blood
COPY images/locks/black-blood.txt /opt/locks/
RUN --mount=type=bind,from=installer,source=/opt/uv,target=/opt/uv --mount=type=secret,id=ca \
    /opt/uv/bin/install --no-deps --requirement /opt/locks/black-blood.txt
COPY --from=source /opt/angioflow /opt/angioflow
USER 10001:10001

FROM imaging AS trainer-libraries
COPY images/locks/trainer.txt /opt/locks/
# Empty: the locked build of torch. Or one of PyTorch's own, such as cpu.
ARG TORCH_BACKEND=
RUN --mount=type=bind,from=installer,source=/opt/uv,target=/opt/uv --mount=type=secret,id=ca \
    if [ -z "$TORCH_BACKEND" ]; then \
        /opt/uv/bin/install --no-deps --requirement /opt/locks/trainer.txt; \
    else \
        grep -vE '^(nvidia|cuda)-' /opt/locks/trainer.txt \
        | /opt/uv/bin/install --torch-backend "$TORCH_BACKEND" --requirement -; \
    fi
# torch.compile would need a C compiler. GKE mounts the GPU driver's libraries in /usr/local/nvidia.
ENV nnUNet_compile=false LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/usr/local/nvidia/lib64

FROM trainer-libraries AS trainer
COPY --from=source /opt/angioflow /opt/angioflow
USER 10001:10001
