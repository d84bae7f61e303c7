# The last release, built from this repository's history for test_last_release.py.

LAST_RELEASE := 5741ea4
export LAST_RELEASE_TREE := $(ORLOP_CACHE)/releases/$(LAST_RELEASE)

$(LAST_RELEASE_TREE)/build/orlop: | $(FETCHED)
	@echo "  BUILD   release $(LAST_RELEASE)"
	@rm -rf $(LAST_RELEASE_TREE) && mkdir -p $(LAST_RELEASE_TREE)
	@git archive $(LAST_RELEASE) | tar -x -C $(LAST_RELEASE_TREE)
	@env -u MAKEFLAGS make -C $(LAST_RELEASE_TREE) SOURCES=$(SOURCES) >/dev/null

# A copy without that history cannot build it, and the test then reports itself as skipped.
ifneq ($(shell git cat-file -t $(LAST_RELEASE) 2>/dev/null),)
test-cluster: $(LAST_RELEASE_TREE)/build/orlop
endif
