// zstd at level 1, with a checksum, as a sink that writes to another. It takes over a megabyte, so
// it is for commands and not for the daemon.
#pragma once

#include <zstd.h>

#include "archive/stream.h"

struct zstd_sink {
    struct sink sink;
    struct sink *output; // borrowed
    ZSTD_CCtx *context;
    void *buffer;
};

struct zstd_sink zstd_sink(struct sink *output);
void zstd_sink_free(struct zstd_sink *zstd);
