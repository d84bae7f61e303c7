// zstd between spools, in bounded memory. `out` is never the span's spool.
#pragma once

#include "base/spool.h"

// Long input becomes several frames, which every decoder reads as one text.
void compress_span(struct span plain, struct spool *out);
// False if it is malformed, or would add more than `most_bytes`. `out` may have grown then.
bool decompress_span(struct span packed, int64_t most_bytes, struct spool *out);
