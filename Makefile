# `make help` lists the targets.

SHELL := bash
.SHELLFLAGS := -euo pipefail -c

CONTROLLER_GEN := bin/tools/controller-gen-v0.22.0
GOLANGCI_LINT  := bin/tools/golangci-lint-v2.12.2
HELM_VERSION   := 4.2.0

ifndef VERSION
VERSION := $(shell hack/version.sh)
endif
STAMP := -X catnap.dev/catnap/internal/version.Version=$(VERSION)
# Where make dist writes.
DIST ?= bin/dist

# The NVML header in go-nvml marks many functions as deprecated, so those warnings are turned off.
export CGO_CFLAGS := -O2 -g -Wno-deprecated-declarations
export CGO_ENABLED := 1
# With the first two tags, only the supervisor links to the C library. The third leaves out gRPC's debug pages, whose templates
# would keep the linker from dropping unused methods. Every target uses the image's flags, so that they share one build cache.
TAGS := netgo,osusergo,grpcnotrace
# Debug information is left out, since releases strip it and it slows the compiler.
export GOFLAGS := -trimpath -tags=$(TAGS) -gcflags=all=-dwarf=false

# RACE=1 adds the race detector to Catnap's programs, and in make test to their packages' tests.
RACE_FLAG := $(if $(RACE),-race)
# These packages never get it: those that do not ship, and pure decisions whose seeded simulations it would slow tenfold.
NO_RACE := /(test|hack)/|/(accounting|arbiter|lifecycle|placement|policy|rollout)$$
# Tests skip go vet, because make lint runs it.
TEST_FLAGS := -vet=off
# Cluster tests mostly wait, so several run at once whatever the number of cores.
TEST_PROCS ?= 6
CLUSTER_TESTS = go tool ginkgo run $(TEST_FLAGS) --procs=$(TEST_PROCS) --timeout=30m --no-color \
	$(if $(ONLY),--focus-file='$(ONLY)') $(if $(SKIP),--skip-file='$(SKIP)') ./test/cluster
VLLM_STORIES = go test $(TEST_FLAGS) -tags=$(TAGS),vllm -count=1 -timeout=30m -v ./test/cluster -ginkgo.no-color

.PHONY: help
help: ## List the targets.
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-12s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

.PHONY: build
build: ## Build Catnap's programs into bin/.
	go build $(RACE_FLAG) -ldflags='$(STAMP)' -o bin/ ./cmd/...

.PHONY: version
version: ## Print the version that builds get, unless VERSION is set.
	@echo '$(VERSION)'

# Releases leave out Git's details, so that a clone and a source archive build identical programs.
RELEASE := go build -buildvcs=false -ldflags='-s -w $(STAMP)' -o bin/release/
IMAGE := go run ./hack/image -programs=bin/release -version='$(VERSION)'

.PHONY: image
image: ## Write the image to bin/catnap-image.tar, or push it to IMG=REGISTRY/REPOSITORY:TAG.
	$(RELEASE) ./cmd/catnap ./cmd/catnap-supervisor
	$(IMAGE) $(if $(IMG),-push='$(IMG)',-tarball=bin/catnap-image.tar)

.PHONY: dist
dist: helm ## Pack the source, the programs, the image and the chart into bin/dist/.
	$(RELEASE) ./cmd/...
	@mkdir -p '$(DIST)'
	$(IMAGE) -tarball='$(DIST)/catnap-$(VERSION)-image.tar'
	hack/dist.sh '$(VERSION)' bin/release '$(DIST)'

.PHONY: demo
demo: local-cluster ## Show a model sleep and wake on a throwaway local cluster.
	@bin/localcluster run -- hack/demo.sh

.PHONY: up
up: local-cluster ## Start a local cluster with Catnap; then: source .local/env
	@bin/localcluster up

.PHONY: down
down: ## End the local cluster.
	@if [ -x bin/localcluster ]; then bin/localcluster down; fi

.PHONY: test
test: local-cluster ## Run the tests, on a real control plane with a simulated engine and GPU; RACE=1 adds the race detector.
	go list ./... | grep -Ev '$(NO_RACE)' | xargs go test $(TEST_FLAGS) $(RACE_FLAG) -count=1 -timeout=15m
	go list ./... | grep -E '$(NO_RACE)' | grep -v /test/cluster | xargs go test $(TEST_FLAGS) -count=1 -timeout=15m
	$(CLUSTER_TESTS)

.PHONY: test-cluster
test-cluster: local-cluster ## Run only the cluster tests; ONLY=pattern or SKIP=pattern chooses their files, in make test too.
	$(CLUSTER_TESTS)

.PHONY: test-vllm vllm-env vllm-contract vllm-stories vllm-pairs
test-vllm: vllm-stories vllm-contract vllm-pairs ## Run the contract and the main story against real vLLM on the CPU.
vllm-env:
	test/vllm/install.sh bin/vllm-env
# The three parts stand alone, so make -j2 runs two at a time.
vllm-contract: vllm-env local-cluster
	PYTHONPATH=internal/vllm/python bin/vllm-env/bin/python -B -m unittest discover -b -s test/vllm -p '*_test.py'
	CATNAP_CONTRACT_ENGINE="$$PWD/bin/vllm-env/bin/vllm-on-cpu" go test $(TEST_FLAGS) -count=1 -timeout=30m ./test/contract
vllm-stories: vllm-env local-cluster
	go test $(TEST_FLAGS) -tags=$(TAGS),vllm -count=1 -timeout=30m -run '^TestReal' ./test/supervisor
	$(VLLM_STORIES) -ginkgo.label-filter='vllm && !pair'
vllm-pairs: vllm-env local-cluster
	$(VLLM_STORIES) -ginkgo.label-filter='vllm && pair'

.PHONY: test-chart
test-chart: helm local-cluster ## Test the chart, the release's archives, the alert rules and the dashboard.
	go test $(TEST_FLAGS) -tags=$(TAGS),chart -count=1 -timeout=15m ./test/chart/... ./test/monitoring/...

.PHONY: test-e2e
test-e2e: helm local-cluster ## Install the image and the chart on real nodes, and test them there.
	test/e2e/run.sh

.PHONY: test-chaos
test-chaos: local-cluster ## Send traffic through seeded faults, and check the logs; SEED=n, ROUND=long.
	go test $(TEST_FLAGS) -tags=$(TAGS),chaos -count=1 -timeout=40m -v ./test/chaos $(if $(SEED),-seed=$(SEED)) $(if $(ROUND),-round=$(ROUND))

.PHONY: test-gpu
test-gpu: local-cluster ## Test real vLLM on an NVIDIA GPU, and print its figures; RUN=Sleeper, Weights or Swap, MODEL=name.
	go test $(TEST_FLAGS) -tags=$(TAGS),gpu -count=1 -timeout=60m -v -run '$(RUN)' ./test/gpu

.PHONY: bench
bench: local-cluster ## Measure the figures of docs/performance.md; SECTION=name for one of them.
	$(if $(filter-out runner start,$(SECTION)),,test/vllm/install.sh bin/vllm-env)
	go run ./test/bench $(if $(SECTION),-section $(SECTION))

.PHONY: generate
generate: $(CONTROLLER_GEN) ## Write the deep-copy code, the CRDs, the RBAC roles, the chart's copies and the API reference.
	$(CONTROLLER_GEN) object crd:generateEmbeddedObjectMeta=true paths=./api/... output:crd:dir=config/crd/bases
	go run ./hack/trimcrd config/crd/bases/*.yaml
	$(CONTROLLER_GEN) rbac:roleName=catnap-operator paths=./controllers/... paths=./cmd/catnap output:rbac:dir=config/rbac/operator
	$(CONTROLLER_GEN) rbac:roleName=catnap-gateway paths=./internal/gateway output:rbac:dir=config/rbac/gateway
	hack/sync-chart.sh
	hack/apidocs/generate.sh

.PHONY: verify
verify: ## Fail if generated files or go.mod are out of date.
	hack/verify-generated.sh
	go mod tidy -diff

.PHONY: lint lint-go lint-python
lint: lint-go lint-python ## Lint the Go and the Python.
# Each checkout has its own lint cache. A shared cache would report findings under another checkout's paths.
lint-go: $(GOLANGCI_LINT)
	GOLANGCI_LINT_CACHE="$$PWD/bin/lint-cache" GOGC=300 GOMEMLIMIT=4GiB $(GOLANGCI_LINT) run
lint-python:
	test/vllm/lint.sh bin/vllm-env

.PHONY: local-cluster
local-cluster: build simulators
	go build -o bin/ ./test/localcluster/cmd/localcluster
	hack/kubernetes/install.sh bin/kubernetes

.PHONY: simulators
simulators: bin/sim/libnvidia-ml.so.1 bin/sim/libcuda.so.1
	go build -o bin/sim/ ./test/sim/cmd/vllm

.PHONY: helm
helm:
	@hack/conda.sh bin/helm --no-deps kubernetes-helm=$(HELM_VERSION)

bin/sim/libnvidia-ml.so.1: test/sim/nvml/nvml.c
bin/sim/libcuda.so.1: test/sim/cuda/cuda.c
bin/sim/libnvidia-ml.so.1 bin/sim/libcuda.so.1: test/sim/gpu/files.h
	@mkdir -p $(@D)
	gcc -shared -fPIC -O2 -Wall -Wextra -Werror -o $@ $(filter %.c,$^)

$(CONTROLLER_GEN):
	hack/go-tool.sh $@ sigs.k8s.io/controller-tools/cmd/controller-gen

# golangci-lint comes from conda-forge if possible, because building it takes minutes.
$(GOLANGCI_LINT):
	{ hack/conda.sh $@.env --no-deps golangci-lint=$(lastword $(subst -v, ,$@)) && ln -sf $(@F).env/bin/golangci-lint $@; } || \
		hack/go-tool.sh $@ github.com/golangci/golangci-lint/v2/cmd/golangci-lint
