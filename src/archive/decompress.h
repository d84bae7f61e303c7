// Unpacks zstd, xz and bzip2 in the CLI process, so that their large windows never take up the
// daemon's memory. Plain tar and gzip, which the daemon reads itself, pass through. These block.
#pragma once

#include "base/err.h"

struct decompressor;

// Reads the start of the input to tell its format. -EINVAL if it recognises a format that Orlop
// cannot read, such as zip.
int decompressor_open(int fd, struct decompressor **ret, struct err *err);
// The number of bytes, which is 0 only at a clean end. A thread may be cancelled in here.
int decompressor_read(struct decompressor *decompressor, void *bytes, size_t size, struct err *err);
// Takes NULL. Leaves the descriptor open.
void decompressor_free(struct decompressor **decompressor);

#define auto_decompressor __attribute__((cleanup(decompressor_free)))
