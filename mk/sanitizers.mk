# The cluster tier against sanitized builds: test-asan has ASan and UBSan, and test-tsan has TSan.

.PHONY: test-asan test-tsan

tsan_CC := $(CC) -O1 -g -fsanitize=thread
tsan_LIBRARY_SETTINGS := FLAVOUR=tsan CC='$(tsan_CC)' \
	LIBRARY_FLAGS='-w -fPIE -D_GNU_SOURCE -I$(call library_dir,tsan)/include'
$(eval $(call COMPILE_RULE,tsan))
# json_build takes NULL for a string, which at this level of inlining gcc holds against it.
build/tsan/%.o: WARNINGS := -Wall -Wno-format-overflow -Wno-format-truncation

build/orlop-tsan: $(call objects,tsan) $(call libraries,tsan)
	@echo "  LINK    $@"
	@$(tsan_CC) $^ -o $@

test-asan: build/orlop-sanitized build/orlop-mbedtls-sanitized
	@ORLOP=$< ORLOP_MBEDTLS=$(word 2,$^) tools/run-sanitized $(MAKE) test-cluster

test-tsan: build/orlop-tsan build/tree-driver-tsan
	@ORLOP=$< TREE_DRIVER=tsan tools/run-sanitized $(MAKE) test-cluster
