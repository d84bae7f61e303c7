// Gzip, as a sink that writes to another and a source that reads from another. Neither owns the
// stream that it wraps.
#pragma once

#include <zlib.h>

#include "archive/stream.h"

struct gzip_sink {
    struct sink sink;
    struct sink *output;
    z_stream zlib;
    unsigned char *buffer; // NULL before the first write
};

// Input that is not compressed passes through.
struct gzip_source {
    struct source source;
    struct source *input;
    enum { GZIP_UNREAD, GZIP_IN_MEMBER, GZIP_BETWEEN_MEMBERS, GZIP_PLAIN } state;
    z_stream zlib;
    unsigned char *buffer;
};

struct gzip_sink gzip_sink(struct sink *output);
struct gzip_source gzip_source(struct source *input);
void gzip_sink_free(struct gzip_sink *gzip);
void gzip_source_free(struct gzip_source *gzip);

#define auto_gzip_sink __attribute__((cleanup(gzip_sink_free)))
#define auto_gzip_source __attribute__((cleanup(gzip_source_free)))
