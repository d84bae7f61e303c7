# Builds the third-party libraries from SOURCES into OUT: include/ and libthird.a, and for the
# static flavour musl/ as well. The top Makefile runs this once per flavour.

LIBRARY_FLAGS := -w -fPIE -ffunction-sections -fdata-sections -fstack-protector-strong \
	-D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -I$(OUT)/include

ifeq ($(FLAVOUR),static)
COMPILER := $(CC) -specs $(OUT)/musl/lib/musl-gcc.specs
LIBRARY_FLAGS += -Os -DNDEBUG -fno-asynchronous-unwind-tables
LIBC := $(OUT)/musl/lib/musl-gcc.specs
else
COMPILER := $(CC)
LIBRARY_FLAGS += -O1 -g1 -fsanitize=address
endif

libuv_UNIX := async core dl fs getaddrinfo getnameinfo linux loop loop-watcher pipe poll process \
	procfs-exepath proctitle random-devurandom random-getrandom random-sysctl-linux signal stream \
	tcp thread tty udp
FILES := $(wildcard $(addprefix $(SOURCES)/,libuv/src/*.c bearssl/src/*.c bearssl/src/*/*.c \
		nghttp2/lib/*.c libyaml/src/*.c nanopb/pb_*.c)) \
	$(libuv_UNIX:%=$(SOURCES)/libuv/src/unix/%.c) \
	$(patsubst %,$(SOURCES)/zlib/%.c,adler32 crc32 deflate inflate inffast inftrees trees zutil)
OBJECTS := $(FILES:$(SOURCES)/%.c=$(OUT)/obj/%.o)

$(OUT)/obj/libuv/%: EXTRA := -I$(SOURCES)/libuv/src
$(OUT)/obj/bearssl/%: EXTRA := -I$(SOURCES)/bearssl/src -DBR_USE_URANDOM=0
$(OUT)/obj/zlib/%: EXTRA := -DHAVE_UNISTD_H -DDYNAMIC_CRC_TABLE
$(OUT)/obj/nanopb/%: EXTRA := $(NANOPB_FLAGS)
$(OUT)/obj/nghttp2/%: EXTRA := -DNGHTTP2_STATICLIB -DBUILDING_NGHTTP2 -DHAVE_ARPA_INET_H \
	-DHAVE_NETINET_IN_H -DHAVE_CLOCK_GETTIME -DHAVE_DECL_CLOCK_MONOTONIC=1
$(OUT)/obj/libyaml/%: EXTRA := -DYAML_VERSION_MAJOR=0 -DYAML_VERSION_MINOR=2 \
	-DYAML_VERSION_PATCH=5 -DYAML_VERSION_STRING='"0.2.5"'

$(OUT)/libthird.a: $(OBJECTS)
	@$(AR) qcs $@.new $^ && mv $@.new $@

$(OUT)/obj/%.o: $(SOURCES)/%.c | $(LIBC) $(OUT)/include/nghttp2/nghttp2ver.h
	@mkdir -p $(@D)
	@$(COMPILER) $(LIBRARY_FLAGS) $(EXTRA) -c $< -o $@

# musl ships no kernel headers, and the rest of /usr/include belongs to glibc.
KERNEL_HEADERS := /usr/include/linux /usr/include/asm-generic \
	$(firstword $(wildcard /usr/include/$(shell $(CC) -print-multiarch)/asm /usr/include/asm))

$(OUT)/include/nghttp2/nghttp2ver.h:
	@mkdir -p $(@D)
	@cd $(SOURCES) && cp -r libuv/include/* bearssl/inc/* zlib/zlib.h zlib/zconf.h \
		libyaml/include/yaml.h nanopb/pb*.h jsmn/jsmn.h $(OUT)/include
	@cp $(SOURCES)/nghttp2/lib/includes/nghttp2/nghttp2.h $(@D)
	@ln -sf $(KERNEL_HEADERS) $(OUT)/include
	@sed -e 's/@PACKAGE_VERSION@/1.64.0/' -e 's/@PACKAGE_VERSION_NUM@/0x014000/' \
		$(SOURCES)/nghttp2/lib/includes/nghttp2/nghttp2ver.h.in >$@

# Debian 12's musl-gcc turns -static-pie into a dynamic executable, so musl is built here too.
$(OUT)/musl/lib/musl-gcc.specs:
	@mkdir -p $(OUT)/obj/musl
	@cd $(OUT)/obj/musl && CC='$(CC)' CFLAGS='-fPIE -w' $(SOURCES)/musl/configure \
		--prefix=$(OUT)/musl --disable-shared --enable-wrapper=gcc >configure.log
	@$(MAKE) -s -C $(OUT)/obj/musl install >/dev/null
