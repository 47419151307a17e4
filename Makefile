PYTHON ?= python3.11
BIN := .venv/bin
READY := .venv/.ready
DEMO ?= demo

CONDA ?= $(firstword $(foreach name,micromamba mamba conda,$(shell command -v $(name))))
TOOL_PACKAGES := minio-server kubernetes-helm=4.2 argo-cli=4.0 prometheus kubernetes-client

IMAGES := tools registration separation tracing dataset-builder trainer evaluator black-blood
REGISTRY ?= localhost
TAG ?= $(shell sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)
BUILD ?= docker build
# Takes an image's name, and brings the image to where the cluster finds it.
PUBLISH ?= docker push
# Put before the tests, for a cluster that is reached only from another network namespace.
IN_CLUSTER_NETWORK ?=
ARGO := github.com/argoproj/argo-workflows/v4@v4.0.5

.PHONY: setup demo docs pictures test pytest test-install test-cluster test-gpu tools lint lint-script bench bench-cluster lock generate images test-servers-image

setup: $(READY)

$(READY): requirements.lock pyproject.toml
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/pip install --quiet uv; }
	$(BIN)/uv pip install --quiet --python $(BIN)/python --requirement requirements.lock
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --editable .
	touch $@

tools: .tools/.ready .tools/bin/promtool

.tools/.ready:
ifeq ($(CONDA),)
	@echo "No micromamba, mamba or conda: tests that need MinIO, helm, argo or Prometheus are left out."
	@test -z "$$CI"
else
	rm -rf .tools
	$(CONDA) create --quiet --yes --prefix $(CURDIR)/.tools --override-channels \
		--channel conda-forge $(TOOL_PACKAGES)
	touch $@
endif

# conda-forge's prometheus lacks promtool. Debian's is only unpacked, so no server starts.
.tools/bin/promtool: | .tools/.ready
	@command -v promtool >/dev/null || ( mkdir -p .tools/bin .tools/debian && cd .tools/debian \
		&& apt-get -qq download prometheus && dpkg-deb --extract prometheus_*.deb . \
		&& mv usr/bin/promtool ../bin/ ) || echo "No promtool: the tests of the alerts are left out."
	@rm -rf .tools/debian

lint: $(READY) lint-script
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-script:
ifeq ($(shell command -v npm),)
	@echo "No npm: the review app's script is not checked."
	@test -z "$$CI"
else
	npm ci --silent && npm run --silent lint
endif

# The linters run beside the tests, and a failure of one does not hide the other's.
test: $(READY) tools
	$(MAKE) --no-print-directory --jobs=2 --keep-going lint pytest

# The first import compiles a library's bytecode, which each test process would otherwise do at once.
.venv/.imported: $(READY)
	$(BIN)/pytest --collect-only -qqq
	touch $@

# One process more than there are cores. A library's own threads would only compete with the other processes.
pytest: .venv/.imported tools
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1 \
		$(BIN)/pytest --numprocesses=logical --maxprocesses=4 --dist=loadfile \
		--no-loadscope-reorder --durations=15

docs: $(READY)
	$(BIN)/zensical build --strict

pictures: $(READY)
	$(BIN)/python -m tests.docs.draw_pictures

test-install: $(READY)
	$(BIN)/python -m tests.install.check_installs

# With the Python that it finds, since a machine with a GPU often has its own build of torch.
test-gpu:
	PYTHONPATH=shared:services:workflows $(firstword $(wildcard $(BIN)/python) python3) -m tests.gpu.check

images:
	for image in $(IMAGES); do \
		name=$(REGISTRY)/angioflow-$$image:$(TAG); \
		$(BUILD) --file images/Dockerfile --target $$image --tag $$name . && $(PUBLISH) $$name || exit; \
	done

# For tests only: a cluster without Argo is given this controller and executor, and an S3 server.
# Go's module archives drop symbolic links, and the executor needs one, so it is built in a copy.
.tools/cluster/argoexec: | .tools/.ready
	go mod download $(ARGO)
	rm -rf .tools/argo && cp -R "$$(go env GOMODCACHE)/$(ARGO)" .tools/argo && chmod -R u+w .tools/argo
	ln -s signal_darwin.go .tools/argo/workflow/executor/osspecific/signal_linux.go
	CGO_ENABLED=0 GOBIN=$(CURDIR)/.tools/cluster go -C .tools/argo install -ldflags='-s -w' \
		./cmd/workflow-controller ./cmd/argoexec
	rm -rf .tools/argo

test-servers-image: .tools/cluster/argoexec
	cp .tools/bin/argo .tools/bin/minio .tools/cluster/
	$(BUILD) --file tests/cluster/Dockerfile --tag $(REGISTRY)/angioflow-test-servers:$(TAG) .tools/cluster
	$(PUBLISH) $(REGISTRY)/angioflow-test-servers:$(TAG)

test-cluster: $(READY) tools images test-servers-image
	ANGIOFLOW_TEST_REGISTRY=$(REGISTRY) ANGIOFLOW_TEST_TAG=$(TAG) \
		$(IN_CLUSTER_NETWORK) $(BIN)/pytest -x -v tests/cluster

STUDIES ?= 2000

bench-cluster: $(READY) tools images test-servers-image
	ANGIOFLOW_TEST_REGISTRY=$(REGISTRY) ANGIOFLOW_TEST_TAG=$(TAG) \
		$(IN_CLUSTER_NETWORK) $(BIN)/python -m tests.benchmarks.bench_cluster --studies $(STUDIES)

generate: $(READY)
	$(BIN)/angioflow workflows > charts/angioflow/files/workflows.yaml
	$(BIN)/python charts/dashboards.py charts/angioflow/files/dashboards

# Learns from the automatic labels of simulated patients, and is scored on the true labels of others.
# The id key stays in $(DEMO), so that deleting that folder removes every trace.
DEMO_STEPS ?= 3000
DEMO_MINUTES ?= 7

demo: export ANGIOFLOW_HOME := $(abspath $(DEMO))/private
demo: $(READY)
	test -f $(DEMO)/cohort/manifest.csv || $(BIN)/angioflow phantom -o $(DEMO)/cohort --studies 8 --held-out 2
	$(BIN)/angioflow run $(DEMO)/cohort -o $(DEMO)/workspace --steps $(DEMO_STEPS) --minutes $(DEMO_MINUTES)

BENCHMARKS ?= annotation verdicts dicom evaluation segmentation models cache lsa_preparation lsa interfaces growth platform

bench: $(READY) tools
	for name in $(BENCHMARKS); do $(BIN)/python -m tests.benchmarks.bench_$$name || exit; done

COMPILE := $(BIN)/uv pip compile --quiet pyproject.toml --python-version 3.11 --no-header --no-annotate

# triton serves torch.compile alone, which the trainer's image turns off.
lock: $(READY)
	$(COMPILE) --extra dev --universal --output-file requirements.lock
	for extra in imaging $(IMAGES); do \
		$(COMPILE) --extra $$extra --extra s3 --python-platform x86_64-manylinux_2_36 \
			--constraint requirements.lock --no-emit-package triton > images/locks/$$extra.txt || exit; \
	done
