# Compiles src/ in two flavours: "static" (musl) is the product, and "sanitized" (glibc, ASan and
# UBSan) serves the unit tests and debugging. mk/packages.mk adds other architectures.

ifdef SOURCES
override SOURCES := $(abspath $(SOURCES))
FETCHED :=
else
SOURCES := $(ORLOP_CACHE)/sources
# The list's checksum in the name makes a cache fetch the libraries that have been added.
FETCHED := $(SOURCES)/.complete-$(firstword $(shell grep '^fetch ' tools/fetch-sources | cksum))
$(FETCHED):
	@tools/install-packages build
	@tools/fetch-sources $(SOURCES)
	@touch $@
endif

COMMA := ,
NANOPB_FLAGS := -DPB_ENABLE_MALLOC -DPB_BUFFER_ONLY -DPB_VALIDATE_UTF8
COMMON_FLAGS := -std=gnu11 -D_GNU_SOURCE $(NANOPB_FLAGS) \
	-Isrc -iquote tests/unit -isystem build/generated
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wvla -Wstrict-prototypes -Wmissing-prototypes \
	-Wformat=2 -Wno-format-nonliteral -Wno-format-truncation

# For code that is not hot. The three passes that are turned off make it larger even at -Oz.
SMALL_FLAGS := -Oz -fno-caller-saves -fno-move-loop-invariants -fno-optimize-sibling-calls
# The objects hold machine code too, so the compiler gives all its warnings, and `make LTO=-fno-lto`
# links a larger binary quickly.
LTO_FLAGS := -flto -ffat-lto-objects
LTO := -flto=auto

# The recipe's checksum in the path makes a changed recipe rebuild the libraries.
RECIPE_SETTINGS := $(foreach name,NANOPB_FLAGS SMALL_FLAGS LTO_FLAGS,$(name)='$($(name))')
RECIPE_SUM := $(firstword \
	$(shell echo '$(CC)' $(RECIPE_SETTINGS) | cat - mk/libraries.mk mk/left_out.c | cksum))
library_dir = $(ORLOP_CACHE)/libraries/$(RECIPE_SUM)/$(1)
libraries = $(call library_dir,$(1))/libthird.a

$(call libraries,%): | $(FETCHED)
	@echo "  BUILD   libraries ($*)"
	@LC_ALL=C $(MAKE) -f mk/libraries.mk OUT=$(@D) SOURCES=$(SOURCES) \
		$(RECIPE_SETTINGS) $(or $($*_LIBRARY_SETTINGS),FLAVOUR=$* CC='$(CC)')

static_flags = -specs $(call library_dir,$(1))/musl/lib/musl-gcc.specs -Os -g -fPIE \
	-ffunction-sections -fdata-sections -fno-asynchronous-unwind-tables -fstack-protector-strong
# A build id would hash the debug information, and with it the folder that the build ran in.
STATIC_LINK_FLAGS := -static-pie -Wl,--gc-sections,-z,relro,-z,now,-z,noexecstack,--build-id=none \
	-Wl,-T,mk/on_demand.ld $(LTO)
# Packs the relocations that a static PIE applies to itself. Debian 12's linker can for x86-64 only.
x86_64_LINK_FLAGS := -Wl,-z,pack-relative-relocs
# gcc would align every table to 32 bytes.
x86_64_FLAGS := -malign-data=abi
NATIVE_ARCH := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine 2>/dev/null || uname -m)))
static_CC := $(CC) $(call static_flags,static) $($(NATIVE_ARCH)_FLAGS)
sanitized_CC := $(CC) -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all \
	-fno-omit-frame-pointer

# The files that match the pattern $(2), at any depth under the folders $(1).
files_under = $(sort $(if $(wildcard $(1)),$(shell find $(wildcard $(1)) -name '$(2)')))

PROTOS := $(call files_under,src,*.proto)
GENERATED_HEADERS := $(PROTOS:src/%.proto=build/generated/%.pb.h) build/generated/orlop_version.h
# mk/mbedtls.mk links this file in place of the default TLS back end.
MBEDTLS_ENGINE := src/net/tls/engine_mbedtls.c
C_FILES := $(filter-out $(MBEDTLS_ENGINE),$(call files_under,src,*.c)) \
	$(PROTOS:src/%.proto=build/generated/%.pb.c) \
	$(if $(wildcard vendor-manifests),build/generated/bundles.c)
objects = $(C_FILES:%.c=build/$(1)/%.o)

# Every byte from the API server, or of a backup, passes through these, so here speed is worth some
# size.
HOT_FILES := $(addprefix src/,base/arena base/buf base/map base/str codec/json codec/json_build \
	codec/json_parse codec/json_trim codec/json_write kube/object kube/cache/splitter \
	codec/json_cursor crypto/poly1305 crypto/processor crypto/scrypt)

# The linker finds these objects by their names, which link-time optimisation would lose.
ON_DEMAND := $(subst *,%,$(shell grep -o 'src/[^ ()]*\.o' mk/on_demand.ld | sort -u))

# For the static flavour $(1).
define TUNING_RULES
$(call objects,$(1)): mk/on_demand.ld
build/$(1)/%.o: TUNING = $(SMALL_FLAGS)
$(HOT_FILES:%=build/$(1)/%.o): TUNING = -O2
$(filter-out $(addprefix build/$(1)/,$(ON_DEMAND)),$(call objects,$(1))): SCOPE = $(LTO_FLAGS)
endef

# For the flavour $(1), with the libraries of flavour $(2) or else its own.
define COMPILE_RULE
$(if $(findstring -Os,$($(1)_CC)),$(call TUNING_RULES,$(1)))
build/$(1)/%.o: %.c Makefile mk/compile.mk mk/libraries.mk \
		$(call libraries,$(or $(2),$(1))) | $(GENERATED_HEADERS)
	@mkdir -p $$(@D)
	@echo "  CC      $$< ($(1))"
	@$($(1)_CC) $(COMMON_FLAGS) $$(TUNING) $$(SCOPE) $$(WARNINGS) $$(INCLUDES) \
		-isystem $(call library_dir,$(or $(2),$(1)))/include -MD -MP -c $$< -o $$@
endef
$(foreach flavour,static sanitized,$(eval $(call COMPILE_RULE,$(flavour))))

build/orlop.debug: $(call objects,static) $(call libraries,static) mk/on_demand.ld
	@echo "  LINK    $@"
	@$(static_CC) $(STATIC_LINK_FLAGS) $($(NATIVE_ARCH)_LINK_FLAGS) $(filter-out %.ld,$^) -o $@

# Strips $< with the program $(1). Being small is a feature, so x86-64 has a target. The binary
# misses that, and the limit keeps the miss from growing unnoticed.
SIZE_TARGET := 1310720
SIZE_LIMIT := 1581056
define strip_binary
@$(1) -o $@.new $<
@$(if $(filter x86_64,$(2)),tools/check-size $@.new $(SIZE_TARGET) $(SIZE_LIMIT))
@mv -f $@.new $@
endef

build/orlop: build/orlop.debug
	$(call strip_binary,strip,$(NATIVE_ARCH))

# As shared libraries the two runtimes stay apart, and UBSan ignores its log_path.
ONE_SANITIZER_RUNTIME := -static-libasan -static-libubsan
build/orlop-sanitized: $(call objects,sanitized) $(call libraries,sanitized)
	@echo "  LINK    $@"
	@$(sanitized_CC) $(ONE_SANITIZER_RUNTIME) $^ -o $@

# Each test_*.c under tests/unit is a program; the other files there are what they share. A line
# "// wrap: NAME..." in a test routes the product's calls of those functions to __wrap_NAME.
UNIT_FILES := $(call files_under,tests/unit,*.c)
UNIT_TEST_FILES := $(call files_under,tests/unit,test_*.c)
UNIT_TESTS := $(UNIT_TEST_FILES:tests/unit/%.c=build/tests/%)
UNIT_SUPPORT := $(filter-out $(UNIT_TEST_FILES),$(UNIT_FILES))

build/sanitized/.cmocka: | $(FETCHED)
	@tools/install-packages unit
	@mkdir -p $(@D) && touch $@

# For the flavour $(1), into the folder $(2).
define UNIT_TEST_RULES
build/$(1)/tests/%.o: WARNINGS := -Wall
$(UNIT_FILES:%.c=build/$(1)/%.o): | build/sanitized/.cmocka

build/$(1)/liborlop.a: $(filter-out %/main.o,$(call objects,$(1))) $(UNIT_SUPPORT:%.c=build/$(1)/%.o)
	@rm -f $$@ && $(AR) qcsT $$@ $$^

$(2)/%: build/$(1)/tests/unit/%.o build/$(1)/liborlop.a $(call libraries,sanitized)
	@mkdir -p $$(@D)
	@echo "  LINK    $$@"
	@$($(1)_CC) $$^ -lcmocka -o $$@ \
		$$(addprefix -Wl$$(COMMA)--wrap=,$$(shell sed -n 's|^// wrap: ||p' tests/unit/$$*.c))
endef
$(eval $(call UNIT_TEST_RULES,sanitized,build/tests))

build/tests/cache_printer: build/sanitized/tests/cluster/cache_printer.o \
		build/sanitized/liborlop.a $(call libraries,sanitized)
	@mkdir -p $(@D)
	@echo "  LINK    $@"
	@$(sanitized_CC) $^ -o $@

-include $(call files_under,$(wildcard build/*/src build/*/tests build/*/build),*.d)
