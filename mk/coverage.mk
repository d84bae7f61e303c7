# `make coverage`: which lines of src/ the unit and cluster tiers run.

.PHONY: coverage
coverage_CC := $(sanitized_CC) --coverage -fprofile-update=atomic
$(eval $(call COMPILE_RULE,coverage,sanitized))
$(eval $(call UNIT_TEST_RULES,coverage,build/coverage/programs))

build/orlop-coverage: $(call objects,coverage) $(call libraries,sanitized)
	@echo "  LINK    $@"
	@$(coverage_CC) $(ONE_SANITIZER_RUNTIME) $^ -o $@

coverage: build/orlop-coverage $(UNIT_TESTS:build/tests/%=build/coverage/programs/%)
	@tools/install-packages gcovr
	@find build/coverage -name '*.gcda' -delete
	@tools/run-unit-tests $(filter-out $<,$^)
	@ORLOP=$< tools/run-sanitized $(MAKE) test-cluster
	@mkdir -p build/coverage/report
	@gcovr --root . --filter src/ build/coverage/src --print-summary \
		--html-details build/coverage/report/index.html
