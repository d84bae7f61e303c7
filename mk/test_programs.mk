# tests/programs/tree_driver.c gives Python tests the tree layer, which no command exposes. They
# build it on demand: sanitized to find faults, and static to measure speed and memory.

tree_driver_objects = $(patsubst %.c,build/$(1)/%.o,tests/programs/tree_driver.c \
	$(call files_under,src/tree src/codec src/base,*.c))

build/static/tests/%.o: WARNINGS := -Wall

build/tree-driver-sanitized: $(call tree_driver_objects,sanitized) $(call libraries,sanitized)
	@$(sanitized_CC) $^ -o $@

build/tree-driver-tsan: $(call tree_driver_objects,tsan) $(call libraries,tsan)
	@$(tsan_CC) $^ -o $@

build/tree-driver-static: $(call tree_driver_objects,static) $(call libraries,static)
	@$(static_CC) -static-pie -Wl,--gc-sections $^ -o $@

# Gives a program a wall clock of its own. Parallel tests may each ask for it, hence the rename.
build/with-clock: tests/programs/with_clock.c
	@mkdir -p $(@D)
	@$(CC) -std=gnu11 -D_GNU_SOURCE -O1 -Wall -Wextra $< -o $@.$$$$ && mv -f $@.$$$$ $@
