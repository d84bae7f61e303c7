# The second TLS back end. orlop-mbedtls is orlop's own objects with one exchanged, and Mbed TLS.

MBEDTLS_RECIPE := mk/mbedtls_library.mk mk/mbedtls_config.h
MBEDTLS_DIR := $(call library_dir,mbedtls-$(firstword $(shell cat $(MBEDTLS_RECIPE) | cksum)))
MBEDTLS_INCLUDE := $(MBEDTLS_DIR)/include
MBEDTLS_HEADERS := $(MBEDTLS_INCLUDE)/mbedtls/mbedtls_config.h

$(MBEDTLS_HEADERS): | $(FETCHED)
	@test -d $(SOURCES)/mbedtls || \
		{ echo "$(SOURCES) has no mbedtls; run tools/fetch-sources on it again" >&2; exit 1; }
	@mkdir -p $(MBEDTLS_INCLUDE)
	@cp -r --no-preserve=mode $(addprefix $(SOURCES)/mbedtls/include/,mbedtls psa) $(MBEDTLS_INCLUDE)
	@cp mk/mbedtls_config.h $@

mbedtls_objects = $(patsubst %/engine_bearssl.o,%/engine_mbedtls.o,$(call objects,$(1))) \
	$(MBEDTLS_DIR)/$(1)/libmbedtls.a $(call libraries,$(1))

# For the flavour $(1), whose binary tools have the prefix $(2).
define MBEDTLS_RULES
$(MBEDTLS_DIR)/$(1)/libmbedtls.a: | $(MBEDTLS_HEADERS) $(call libraries,$(1))
	@echo "  BUILD   Mbed TLS ($(1))"
	@LC_ALL=C $$(MAKE) -f mk/mbedtls_library.mk OUT=$$(@D) SOURCES=$(SOURCES) AR=$(2)$(AR) \
		COMPILER='$$($(1)_CC) -I$(MBEDTLS_INCLUDE) -isystem $(call library_dir,$(1))/include'

build/$(1)/$(MBEDTLS_ENGINE:.c=.o): private INCLUDES := -isystem $(MBEDTLS_INCLUDE)
build/$(1)/$(MBEDTLS_ENGINE:.c=.o): $(MBEDTLS_HEADERS) $(MBEDTLS_RECIPE)
endef

# For the flavour $(1), into the directory $(2), with the tools' prefix $(3), for the architecture
# $(4). The size budget is the default binary's alone.
define MBEDTLS_STATIC_RULES
$(call MBEDTLS_RULES,$(1),$(3))

$(2)/orlop-mbedtls.debug: $(call mbedtls_objects,$(1))
	@echo "  LINK    $$@"
	@$$($(1)_CC) $(STATIC_LINK_FLAGS) $($(4)_LINK_FLAGS) $$^ -o $$@

$(2)/orlop-mbedtls: $(2)/orlop-mbedtls.debug
	$$(call strip_binary,$(3)strip)
endef
$(eval $(call MBEDTLS_STATIC_RULES,static,build,,$(NATIVE_ARCH)))

$(eval $(call MBEDTLS_RULES,sanitized))
build/orlop-mbedtls-sanitized: $(call mbedtls_objects,sanitized)
	@echo "  LINK    $@"
	@$(sanitized_CC) $(ONE_SANITIZER_RUNTIME) $^ -o $@
