# For tests only: Argo's controller, executor and server, and an S3 server.
ARG BASE_IMAGE=python:3.11-slim-bookworm
FROM ${BASE_IMAGE}
COPY argo argoexec workflow-controller minio /usr/local/bin/
USER 10001:10001
ENTRYPOINT ["minio"]
