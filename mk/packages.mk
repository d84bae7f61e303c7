# Other architectures, `make install`, and the packages, which hold what that installs.

ARCHITECTURES := x86_64 aarch64
ARCH := $(NATIVE_ARCH)
PACKAGE_DIR := build/packages$(TLS_SUFFIX)
MAINTAINER := Orlop
SOURCE_DATE_EPOCH ?= $(shell git log -1 --format=%ct 2>/dev/null || stat -c %Y Makefile)
FORMATS := tarball deb rpm
.PHONY: install packages $(FORMATS)

x86_64_DEBIAN_NAME := amd64
aarch64_DEBIAN_NAME := arm64

# A static flavour named after the architecture, built by Debian's cross compiler.
define CROSS_RULES
$(1)_CC := $(1)-linux-gnu-gcc $(call static_flags,$(1)) $($(1)_FLAGS)
$(1)_LIBRARY_SETTINGS := FLAVOUR=static CC=$(1)-linux-gnu-gcc AR=$(1)-linux-gnu-ar \
	RANLIB=$(1)-linux-gnu-ranlib \
	KERNEL_HEADERS='$(addprefix /usr/$(1)-linux-gnu/include/,linux asm-generic asm)'

$(call libraries,$(1)): | build/$(1)/.compiler
build/$(1)/.compiler: | $(FETCHED)
	@$(if $(FETCHED),tools/install-packages gcc-$(subst _,-,$(1))-linux-gnu \
		linux-libc-dev-$($(1)_DEBIAN_NAME)-cross)
	@mkdir -p $$(@D) && touch $$@

build/$(1)/orlop.debug: $(call objects,$(1)) $(call libraries,$(1))
	@echo "  LINK    $$@"
	@$$($(1)_CC) $(STATIC_LINK_FLAGS) $($(1)_LINK_FLAGS) $$^ -o $$@

build/$(1)/orlop: build/$(1)/orlop.debug
	$$(call strip_binary,$(1)-linux-gnu-strip,$(1))

$(call MBEDTLS_STATIC_RULES,$(1),build/$(1),$(1)-linux-gnu-,$(1))
endef
$(foreach arch,$(filter-out $(NATIVE_ARCH),$(ARCHITECTURES)), \
	$(eval $(call CROSS_RULES,$(arch)))$(eval $(call COMPILE_RULE,$(arch))))

BINARY := $(if $(filter $(NATIVE_ARCH),$(ARCH)),build,build/$(ARCH))/orlop$(TLS_SUFFIX)

# These come from the native binary's --help, whichever architecture is being installed.
COMMAND_DOCS := $(addprefix build/share/orlop.,1 bash fish)
$(COMMAND_DOCS) &: build/orlop tools/describe_commands.py
	@echo "  DOCS    build/share"
	@$(PYTHON) tools/describe_commands.py build/orlop $(VERSION) build/share

export NOTICES := build/share/NOTICES$(TLS_SUFFIX)
$(NOTICES): tools/collect-notices | $(FETCHED)
	@mkdir -p $(@D)
	@tools/collect-notices $(SOURCES) $(TLS) >$@

INSTALLED := $(BINARY) $(COMMAND_DOCS) $(NOTICES)

install: $(INSTALLED)
	@tools/install-files $(BINARY) '$(DESTDIR)' '$(PREFIX)'

$(FORMATS): $(INSTALLED)
	@SOURCE_DATE_EPOCH=$(SOURCE_DATE_EPOCH) MAINTAINER='$(MAINTAINER)' PACKAGE=orlop$(TLS_SUFFIX) \
		tools/build-package $@ $(BINARY) $(VERSION) $(ARCH) '$(PACKAGE_DIR)'

packages: | $(FETCHED)
	@$(if $(FETCHED),tools/install-packages packages)
	@rm -f '$(PACKAGE_DIR)'/orlop[-_]*
	@for arch in $(ARCHITECTURES); do $(MAKE) $(FORMATS) ARCH=$$arch || exit; done
	@cd '$(PACKAGE_DIR)' && LC_ALL=C sh -c 'sha256sum orlop[-_]*' >SHA256SUMS
