# Each tests/fuzz/fuzz_NAME.c is built twice: with clang and libFuzzer as build/fuzzers/NAME, and in
# the sanitized flavour as build/tests/fuzz_NAME, which gives it the same inputs on every run.
# A line "// wrap: NAME..." works as in a unit test.

ALL_FUZZERS := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZERS ?= $(ALL_FUZZERS)
FUZZ_SECONDS ?= 600
.PHONY: fuzz fuzzers

# Tracing BearSSL's arithmetic would only slow the kubeconfig's fuzzer down.
FUZZ_COVERAGE := -fsanitize=fuzzer-no-link \
	-fsanitize-coverage-ignorelist=$(CURDIR)/tests/fuzz/untraced.txt
fuzz_LIBRARY_SETTINGS := FLAVOUR=fuzz CC='clang $(FUZZ_COVERAGE)'
fuzz_CC := $(patsubst $(CC),clang,$(sanitized_CC)) $(FUZZ_COVERAGE) -D__SANITIZE_ADDRESS__
$(eval $(call COMPILE_RULE,fuzz))
build/fuzz/%.o: WARNINGS :=

$(call libraries,fuzz): | build/fuzz/.clang
build/fuzz/.clang: | $(FETCHED)
	@tools/install-packages fuzz
	@mkdir -p $(@D) && touch $@

FUZZED_FOLDERS := apply/kustomize archive base codec control crypto host net restic store tree \
	volume
FUZZED_FILES := $(filter $(addsuffix /%,$(FUZZED_FOLDERS:%=src/%)),$(C_FILES)) \
	$(patsubst %,src/%.c,backup/catalog backup/retention backup/selection config/backup \
		apply/own_files apply/plan config/config config/machine kube/client/kubeconfig kube/name \
		model/timetable) \
	tests/unit/memory_target.c tests/unit/sample_pki.c
build/fuzz/liborlop.a: $(FUZZED_FILES:%.c=build/fuzz/%.o)
	@rm -f $@ && $(AR) qcsT $@ $^

wraps_of = $(addprefix -Wl$(COMMA)--wrap=,$(shell sed -n 's|^// wrap: ||p' tests/fuzz/fuzz_$(1).c))

build/fuzzers/%: $(addprefix build/fuzz/tests/fuzz/,fuzz_%.o support.o libfuzzer.o) \
		build/fuzz/liborlop.a $(call libraries,fuzz)
	@mkdir -p $(@D)
	@echo "  LINK    $@"
	@$(fuzz_CC) -fsanitize=fuzzer $^ -o $@ $(call wraps_of,$*)

fuzzers: $(FUZZERS:%=build/fuzzers/%)
fuzz: fuzzers
	@tools/run-fuzzers $(FUZZ_SECONDS) $(FUZZERS)

build/tests/fuzz_%: $(addprefix build/sanitized/tests/fuzz/,fuzz_%.o support.o replay.o) \
		build/sanitized/liborlop.a $(call libraries,sanitized)
	@mkdir -p $(@D)
	@echo "  LINK    $@"
	@$(sanitized_CC) $^ -o $@ $(call wraps_of,$*)

test-unit: $(ALL_FUZZERS:%=build/tests/fuzz_%)
