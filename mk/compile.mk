# Compiles src/ in two flavours: "static" (musl) is the product, and "sanitized" (glibc, ASan and
# UBSan) serves the unit tests and debugging.

ifdef SOURCES
override SOURCES := $(abspath $(SOURCES))
FETCHED :=
else
SOURCES := $(ORLOP_CACHE)/sources
FETCHED := $(SOURCES)/.complete
$(FETCHED):
	@tools/install-packages build
	@tools/fetch-sources $(SOURCES)
	@touch $@
endif

COMMA := ,
NANOPB_FLAGS := -DPB_ENABLE_MALLOC -DPB_BUFFER_ONLY -DPB_VALIDATE_UTF8
COMMON_FLAGS := -std=gnu11 -D_GNU_SOURCE -DORLOP_VERSION='"$(VERSION)"' $(NANOPB_FLAGS) \
	-Isrc -isystem build/generated
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wvla -Wstrict-prototypes -Wmissing-prototypes \
	-Wformat=2 -Wno-format-nonliteral -Wno-format-truncation

# The recipe's checksum in the path makes a changed recipe rebuild the libraries.
RECIPE_SUM := $(firstword $(shell echo '$(CC) $(NANOPB_FLAGS)' | cat - mk/libraries.mk | cksum))
library_dir = $(ORLOP_CACHE)/libraries/$(RECIPE_SUM)/$(1)
libraries = $(call library_dir,$(1))/libthird.a

$(call libraries,%): | $(FETCHED)
	@echo "  BUILD   libraries ($*)"
	@$(MAKE) -f mk/libraries.mk FLAVOUR=$* OUT=$(@D) SOURCES=$(SOURCES) CC='$(CC)' \
		NANOPB_FLAGS='$(NANOPB_FLAGS)'

static_CC := $(CC) -specs $(call library_dir,static)/musl/lib/musl-gcc.specs -Os -g -fPIE \
	-ffunction-sections -fdata-sections -fno-asynchronous-unwind-tables -fstack-protector-strong
sanitized_CC := $(CC) -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all \
	-fno-omit-frame-pointer

PROTOS := $(wildcard src/*/*.proto)
GENERATED_HEADERS := $(PROTOS:src/%.proto=build/generated/%.pb.h)
C_FILES := $(wildcard src/*/*.c) $(PROTOS:src/%.proto=build/generated/%.pb.c) \
	$(if $(wildcard vendor-manifests),build/generated/bundles.c)
objects = $(C_FILES:%.c=build/$(1)/%.o)

define COMPILE_RULE
build/$(1)/%.o: %.c Makefile $(call libraries,$(1)) | $(GENERATED_HEADERS)
	@mkdir -p $$(@D)
	@echo "  CC      $$< ($(1))"
	@$($(1)_CC) $(COMMON_FLAGS) $$(WARNINGS) -isystem $(call library_dir,$(1))/include \
		-MD -MP -c $$< -o $$@
endef
$(foreach flavour,static sanitized,$(eval $(call COMPILE_RULE,$(flavour))))

build/orlop.debug: $(call objects,static) $(call libraries,static)
	@echo "  LINK    $@"
	@$(static_CC) -static-pie -Wl,--gc-sections,-z,relro,-z,now,-z,noexecstack $^ -o $@

build/orlop: build/orlop.debug
	@strip -o $@.new $< && mv -f $@.new $@

build/orlop-sanitized: $(call objects,sanitized) $(call libraries,sanitized)
	@echo "  LINK    $@"
	@$(sanitized_CC) $^ -o $@

# Each tests/unit/test_*.c is a program; the other files there are what they share. A line
# "// wrap: NAME..." in a test routes the product's calls of those functions to __wrap_NAME.
UNIT_TESTS := $(patsubst tests/unit/%.c,build/tests/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c))

build/sanitized/tests/%.o: WARNINGS := -Wall
$(patsubst %.c,build/sanitized/%.o,$(wildcard tests/unit/*.c)): | build/sanitized/.cmocka
build/sanitized/.cmocka: | $(FETCHED)
	@tools/install-packages unit
	@mkdir -p $(@D) && touch $@

build/sanitized/liborlop.a: $(filter-out %/main.o,$(call objects,sanitized)) \
		$(UNIT_SUPPORT:%.c=build/sanitized/%.o)
	@rm -f $@ && $(AR) qcsT $@ $^

build/tests/%: build/sanitized/tests/unit/%.o build/sanitized/liborlop.a $(call libraries,sanitized)
	@mkdir -p $(@D)
	@echo "  LINK    $@"
	@$(sanitized_CC) $^ -lcmocka -o $@ \
		$(addprefix -Wl$(COMMA)--wrap=,$(shell sed -n 's|^// wrap: ||p' tests/unit/$*.c))

build/tests/cache_printer: build/sanitized/tests/cluster/cache_printer.o \
		build/sanitized/liborlop.a $(call libraries,sanitized)
	@mkdir -p $(@D)
	@echo "  LINK    $@"
	@$(sanitized_CC) $^ -o $@

-include $(wildcard build/*/src/*/*.d build/*/tests/*/*.d build/*/build/generated/*.d \
	build/*/build/generated/*/*.d)
