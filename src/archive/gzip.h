// A gzip stream over a descriptor of any kind. These block, but notice a cancellation while they
// wait for the other end, if the descriptor is non-blocking. A failure ends the stream.
#pragma once

#include <zlib.h>

#include "tree/copy_control.h"

// Set the first four members and zero the rest. One stream either writes or reads.
struct gzip {
    int fd;
    struct copy_control *control;
    // If set, it is read in place of `fd`. It returns the number of bytes, or 0 at the end.
    int (*source)(void *context, void *bytes, size_t size, struct err *err);
    void *source_context;

    enum { GZIP_UNUSED, GZIP_WRITING, GZIP_READING, GZIP_BETWEEN_MEMBERS, GZIP_PLAIN } state;
    z_stream zlib;
    unsigned char *buffer;
};

int gzip_write(struct gzip *gzip, const void *bytes, size_t size, struct err *err);
// Without this, readers find the stream cut short.
int gzip_end_writing(struct gzip *gzip, struct err *err);

// Reads exactly `size` bytes. Input that is not compressed passes through. -EINVAL if the stream is
// damaged or ends too soon.
int gzip_read(struct gzip *gzip, void *bytes, size_t size, struct err *err);
// Reads on to the end of the input, and so checks the checksum. Only zeros may be left.
int gzip_end_reading(struct gzip *gzip, struct err *err);

void gzip_free(struct gzip *gzip);
#define auto_gzip __attribute__((cleanup(gzip_free)))
