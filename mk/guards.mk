# test-guards removes each guard of the code that erases data in turn, and requires a reconciler's
# table test to fail. tools/mutate_guards.py says how.

.PHONY: test-guards

# Every file on a path to erasing a volume or a snapshot, or to deleting the object that keeps one.
GUARDED_FILES := $(addprefix src/controllers/,reconcilers.c view.c groups.c volume/reclaim.c \
	snapshot/hostpath_content.c snapshot/snapshot.c snapshot/snapshot_delete.c \
	snapshot/hostpath_group.c snapshot/group.c snapshot/group_delete.c schedule/schedule.c \
	schedule/series.c schedule/series_group.c schedule/series_retention.c schedule/series_room.c)
GUARD_TEST := tests/unit/controllers/test_reconcilers

# The ordinary object stands for the headers that the file includes.
build/guards/%.o: %.c build/sanitized/%.o tools/mutate_guards.py
	@mkdir -p $(@D)
	@echo "  CC      $< (guards)"
	@$(PYTHON) tools/mutate_guards.py instrument $< $(@:.o=.c)
	@$(sanitized_CC) -O0 $(COMMON_FLAGS) -isystem $(call library_dir,sanitized)/include \
		-c $(@:.o=.c) -o $@

# The instrumented objects come first, so the archive's copies of them are not used.
build/guards/test_reconcilers: build/sanitized/$(GUARD_TEST).o \
		build/sanitized/tests/programs/guard_value.o $(GUARDED_FILES:%.c=build/guards/%.o) \
		build/sanitized/liborlop.a $(call libraries,sanitized)
	@echo "  LINK    $@"
	@$(sanitized_CC) $^ -lcmocka -o $@ \
		$(addprefix -Wl$(COMMA)--wrap=,$(shell sed -n 's|^// wrap: ||p' $(GUARD_TEST).c))

test-guards: build/guards/test_reconcilers
	@$(PYTHON) tools/mutate_guards.py run $< tests/unit/controllers/guard_exemptions.txt \
		$(GUARDED_FILES)
