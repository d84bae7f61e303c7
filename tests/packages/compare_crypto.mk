# Read after the Makefile. Links compare_crypto.c with the product's own objects of a static flavour.

define COMPARE_CRYPTO_RULES
build/$(1)/tests/%.o: WARNINGS := -Wall
build/$(1)/compare-crypto: $(patsubst %.c,build/$(1)/%.o,tests/packages/compare_crypto.c \
		$(call files_under,src/base src/crypto,*.c)) $(call libraries,$(1))
	@$($(1)_CC) -static-pie -Wl,--gc-sections,--wrap=getauxval $(LTO) $$^ -o $$@
endef
$(foreach flavour,static aarch64,$(eval $(call COMPARE_CRYPTO_RULES,$(flavour))))
