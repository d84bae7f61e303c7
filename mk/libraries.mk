# Builds the third-party libraries from SOURCES into OUT: include/ and libthird.a, and for the
# static flavour musl/ as well. The top Makefile runs this once per flavour.

LIBRARY_FLAGS := -w -fPIE -ffunction-sections -fdata-sections -fstack-protector-strong \
	-D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -I$(OUT)/include

ifeq ($(FLAVOUR),static)
COMPILER := $(CC) -specs $(OUT)/musl/lib/musl-gcc.specs
LIBRARY_FLAGS += -Os -DNDEBUG -fno-asynchronous-unwind-tables
LIBC := $(OUT)/musl/lib/musl-gcc.specs
# The first four have no loops over bulk data. BearSSL is in neither list: its constant-time code
# is safest when the optimiser sees little of it at once.
$(addprefix $(OUT)/obj/,libuv/% libyaml/% nanopb/% nghttp2/%): TUNING := $(SMALL_FLAGS) $(LTO_FLAGS)
$(addprefix $(OUT)/obj/,bzip2/% xz/% zlib/% zstd/%): TUNING := $(LTO_FLAGS)
# For 14 KiB, these make zstd about 1.5 times as fast in both directions.
$(patsubst %,$(OUT)/obj/zstd/lib/compress/%.o,hist huf_compress zstd_compress_sequences \
	zstd_fast) $(OUT)/obj/zstd/lib/common/xxhash.o: TUNING := -O2 $(LTO_FLAGS)
$(OUT)/obj/zstd/lib/decompress/zstd_decompress_block.o: TUNING := -UZSTD_NO_INLINE $(LTO_FLAGS)
else
COMPILER := $(CC)
LIBRARY_FLAGS += -O1 -g1 -fsanitize=address
endif

libuv_UNIX := async core dl fs getaddrinfo getnameinfo linux loop loop-watcher pipe poll process \
	procfs-exepath proctitle random-devurandom random-getrandom random-sysctl-linux signal stream \
	tcp thread tty udp
# Of zstd's compressors only the fastest, and of xz only the decoders. bzip2's two halves share a
# file, and the linker drops one.
zstd_FILES := $(addprefix common/,entropy_common error_private fse_decompress xxhash zstd_common) \
	$(addprefix decompress/,huf_decompress zstd_ddict zstd_decompress zstd_decompress_block) \
	$(addprefix compress/,fse_compress hist huf_compress zstd_compress zstd_compress_literals \
		zstd_compress_sequences zstd_fast zstd_ldm zstd_preSplit)
xz_FILES := $(addprefix common/,block_decoder block_header_decoder block_util common filter_common \
		filter_decoder filter_flags_decoder index_hash stream_decoder stream_flags_common \
		stream_flags_decoder vli_decoder vli_size) \
	$(addprefix check/,check crc32_small crc64_small) \
	$(addprefix simple/,arm64 simple_coder simple_decoder x86) \
	delta/delta_common delta/delta_decoder lz/lz_decoder lzma/lzma2_decoder lzma/lzma_decoder
bzip2_FILES := blocksort bzlib compress crctable decompress huffman randtable
FILES := $(wildcard $(addprefix $(SOURCES)/,libuv/src/*.c bearssl/src/*.c bearssl/src/*/*.c \
		nghttp2/lib/*.c nghttp2/third-party/llhttp/src/*.c libyaml/src/*.c nanopb/pb_*.c)) \
	$(libuv_UNIX:%=$(SOURCES)/libuv/src/unix/%.c) \
	$(zstd_FILES:%=$(SOURCES)/zstd/lib/%.c) $(xz_FILES:%=$(SOURCES)/xz/src/liblzma/%.c) \
	$(bzip2_FILES:%=$(SOURCES)/bzip2/%.c) \
	$(patsubst %,$(SOURCES)/zlib/%.c,adler32 crc32 deflate inflate inffast inftrees trees zutil)
OBJECTS := $(FILES:$(SOURCES)/%.c=$(OUT)/obj/%.o) $(OUT)/obj/left_out.o

XZ_USES_BEARSSL := -include bearssl_hash.h -DHAVE_SHA256_CTX -DSHA256_CTX=br_sha256_context \
	-DHAVE_SHA256_INIT -DSHA256_Init=br_sha256_init -DSHA256_Update=br_sha256_update \
	'-DSHA256_Final(digest,context)=br_sha256_out(context,digest)'

$(OUT)/obj/libuv/%: EXTRA := -I$(SOURCES)/libuv/src
$(OUT)/obj/bearssl/%: EXTRA := -I$(SOURCES)/bearssl/src -DBR_USE_URANDOM=0
$(OUT)/obj/zlib/%: EXTRA := -DHAVE_UNISTD_H -DDYNAMIC_CRC_TABLE
$(OUT)/obj/nanopb/%: EXTRA := $(NANOPB_FLAGS)
$(OUT)/obj/nghttp2/%: EXTRA := -DNGHTTP2_STATICLIB -DBUILDING_NGHTTP2 -DHAVE_ARPA_INET_H \
	-DHAVE_NETINET_IN_H -DHAVE_CLOCK_GETTIME -DHAVE_DECL_CLOCK_MONOTONIC=1
$(OUT)/obj/libyaml/%: EXTRA := -DYAML_VERSION_MAJOR=0 -DYAML_VERSION_MINOR=2 \
	-DYAML_VERSION_PATCH=5 -DYAML_VERSION_STRING='"0.2.5"'
$(OUT)/obj/zstd/%: EXTRA := -DZSTD_DISABLE_ASM -DDYNAMIC_BMI2=0 -DZSTD_LEGACY_SUPPORT=0 \
	-DZSTD_TRACE=0 -DZSTD_STRIP_ERROR_STRINGS -DHUF_FORCE_DECOMPRESS_X1 \
	-DZSTD_FORCE_DECOMPRESS_SEQUENCES_SHORT -DZSTD_NO_INLINE \
	$(patsubst %,-DZSTD_EXCLUDE_%_BLOCK_COMPRESSOR,DFAST GREEDY LAZY LAZY2 BTLAZY2 BTOPT BTULTRA)
$(OUT)/obj/xz/%: EXTRA := -I$(SOURCES)/xz/src/common \
	$(addprefix -I$(SOURCES)/xz/src/liblzma/,common check delta lz lzma rangecoder simple) \
	$(addprefix -DHAVE_,STDBOOL_H STDINT_H INTTYPES_H SMALL DECODERS CHECK_CRC32 CHECK_CRC64 \
		CHECK_SHA256 DECODER_LZMA1 DECODER_LZMA2 DECODER_DELTA DECODER_X86 DECODER_ARM64) \
	$(XZ_USES_BEARSSL)
$(OUT)/obj/bzip2/%: EXTRA := -DBZ_NO_STDIO

# mk/left_out.c takes the place of these functions.
%/unix/fs.o: LEFT_OUT := uv__fs_post
%/zstd_ldm.o: LEFT_OUT := $(addprefix ZSTD_ldm_,blockCompress fillHashTable generateSequences)

$(OUT)/libthird.a: $(OBJECTS)
	@$(AR) qcs $@.new $^ && mv $@.new $@

$(OUT)/obj/%.o: $(SOURCES)/%.c | $(LIBC) $(OUT)/include/nghttp2/nghttp2ver.h
	@mkdir -p $(@D)
	@$(COMPILER) $(LIBRARY_FLAGS) $(EXTRA) $(TUNING) \
		$(foreach name,$(LEFT_OUT),-D$(name)=unused_$(name)) -c $< -o $@

$(OUT)/obj/left_out.o: mk/left_out.c | $(LIBC)
	@mkdir -p $(@D)
	@$(COMPILER) $(LIBRARY_FLAGS) -c $< -o $@

# musl ships no kernel headers, and the rest of /usr/include belongs to glibc.
KERNEL_HEADERS := /usr/include/linux /usr/include/asm-generic \
	$(firstword $(wildcard /usr/include/$(shell $(CC) -print-multiarch)/asm /usr/include/asm))

$(OUT)/include/nghttp2/nghttp2ver.h:
	@mkdir -p $(@D)
	@cd $(SOURCES) && cp -r libuv/include/* bearssl/inc/* zlib/zlib.h zlib/zconf.h \
		libyaml/include/yaml.h nanopb/pb*.h jsmn/jsmn.h zstd/lib/zstd.h zstd/lib/zstd_errors.h \
		xz/src/liblzma/api/lzma xz/src/liblzma/api/lzma.h bzip2/bzlib.h \
		nghttp2/third-party/llhttp/include/llhttp.h $(OUT)/include
	@cp $(SOURCES)/nghttp2/lib/includes/nghttp2/nghttp2.h $(@D)
	@ln -sf $(KERNEL_HEADERS) $(OUT)/include
	@sed -e 's/@PACKAGE_VERSION@/1.64.0/' -e 's/@PACKAGE_VERSION_NUM@/0x014000/' \
		$(SOURCES)/nghttp2/lib/includes/nghttp2/nghttp2ver.h.in >$@

# See src/base/spare_pages.h.
SPARE_PAGES_RULE := obj/src/malloc/mallocng/%: CFLAGS += -D__mmap=spare_pages_map \
	-Dmunmap=spare_pages_unmap

# Debian 12's musl-gcc turns -static-pie into a dynamic executable, so musl is built here too.
$(OUT)/musl/lib/musl-gcc.specs:
	@mkdir -p $(OUT)/obj/musl
	@cd $(OUT)/obj/musl && CC='$(CC)' CFLAGS='-fPIE -w -Os' $(SOURCES)/musl/configure \
		--prefix=$(OUT)/musl --disable-shared --enable-wrapper=gcc \
		--enable-optimize=malloc,string >configure.log
	@echo '$(SPARE_PAGES_RULE)' >>$(OUT)/obj/musl/config.mak
	@$(MAKE) -s -C $(OUT)/obj/musl install >/dev/null
