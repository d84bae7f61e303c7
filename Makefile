# docs/building.md describes the targets and variables.

VERSION := $(shell tools/describe-version 0.1.0)
PREFIX ?= /usr
ORLOP_CACHE ?= $(CURDIR)/build/cache
PYTHON ?= /usr/bin/python3
CC := gcc
export ORLOP_CACHE

MAKEFLAGS += -j$(shell nproc) --no-print-directory --no-builtin-rules
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all demo test test-unit test-cluster test-seeds test-node test-packages test-conformance \
	test-microshift compare-kustomizations soak bench lint format clean FORCE

TLS := bearssl
ifneq ($(words $(TLS)) $(filter-out bearssl mbedtls,$(TLS)),1 )
$(error TLS must be bearssl or mbedtls, but is "$(TLS)")
endif
TLS_SUFFIX := $(filter -mbedtls,-$(TLS))

all: build/orlop$(TLS_SUFFIX)

include mk/compile.mk
include mk/coverage.mk
include mk/fuzz.mk
include mk/generate.mk
include mk/guards.mk
include mk/mbedtls.mk
include mk/packages.mk
include mk/image.mk
include mk/release.mk
include mk/sanitizers.mk
include mk/selinux.mk
include mk/test_programs.mk

# The tiers run one after another: each wants the whole machine.
test:
	@$(MAKE) test-unit
	@$(MAKE) test-guards
	@$(MAKE) test-cluster
	@$(MAKE) test-node

test-unit: $(UNIT_TESTS)
	@tools/run-unit-tests $^

# Cluster tests mostly wait, so several files run at once, each worker with its own control plane.
TEST_WORKERS ?= 4
# A test that hangs fails after this long, and shows where it was.
TEST_SECONDS ?= 600
test-cluster: WORKER_FLAGS = -n $(TEST_WORKERS) --dist loadfile
test-cluster: build/tests/cache_printer build/tree-driver-sanitized build/with-clock \
	build/orlop-sanitized build/orlop-mbedtls
test-cluster test-node: test-%: build/orlop
	@tools/install-test-tools $*
	$(PYTHON) -m pytest tests/$* --timeout=$(TEST_SECONDS) $(WORKER_FLAGS) $(PYTEST_FLAGS)

# The seeds wait more than they work, so many run at once.
SEED_WORKERS ?= 4
test-seeds: build/orlop build/with-clock
	@tools/install-test-tools cluster
	SEEDS=$(or $(SEEDS),200) $(PYTHON) -m pytest tests/cluster/controllers/test_convergence.py \
		--timeout=$(TEST_SECONDS) -n $(SEED_WORKERS) $(PYTEST_FLAGS)

compare-kustomizations: build/orlop
	$(if $(CORPUS),,$(error Set CORPUS to a directory of checked-out repositories))
	@tools/install-test-tools cluster
	@$(PYTHON) tools/compare_kustomizations.py "$(CORPUS)" $(CORPUS_FLAGS)

test-packages: build/orlop
	@tools/install-test-tools cluster
	@tools/install-packages packages test-packages
	$(PYTHON) -m pytest tests/packages $(PYTEST_FLAGS)

# These two need programs that no package offers, and skip their tests without them.
test-conformance test-microshift: test-%: build/orlop
	@tools/install-test-tools node
	$(PYTHON) -m pytest tests/$* $(PYTEST_FLAGS)

soak: build/orlop
	@tools/install-test-tools node
	$(PYTHON) -m pytest tests/soak $(PYTEST_FLAGS)
ifndef PYTEST_FLAGS
	@$(MAKE) fuzz
	@$(MAKE) test-asan
	@$(MAKE) test-tsan
endif

bench: build/tree-driver-static
demo bench: build/orlop
	@tools/install-test-tools cluster
	@$(if $(filter bench,$@),tools/install-packages fio rsync zstd)
	@$(PYTHON) tools/$@.py $(if $(filter bench,$@),$(BENCH_FLAGS))

EDITOR_FLAGS := $(COMMON_FLAGS) -isystem $(call library_dir,sanitized)/include \
	-isystem $(MBEDTLS_INCLUDE)
lint: $(call libraries,sanitized) $(MBEDTLS_HEADERS) $(GENERATED_HEADERS)
	@tools/lint $(EDITOR_FLAGS)

format:
	@tools/install-packages clang-format
	@clang-format -i $(call files_under,src tests,*.[ch])

compile_commands.json: $(call libraries,sanitized) $(MBEDTLS_HEADERS) $(GENERATED_HEADERS) FORCE
	@$(PYTHON) tools/compile_commands.py $(CC) $(EDITOR_FLAGS) >$@

# Downloads and built libraries stay.
clean:
	rm -rf $(filter-out build/cache,$(wildcard build/*))
