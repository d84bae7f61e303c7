// Where an archive's bytes go, and where they come from. Tar sees only these two interfaces, so
// compression and the final place can be stacked beneath it. All calls block. A failure ends the
// stream.
#pragma once

#include <stddef.h>

#include "base/buf.h"
#include "tree/copy_control.h"

// Embed one in the state that its functions need.
struct sink {
    // Writes all of the bytes.
    int (*write)(struct sink *sink, const void *bytes, size_t size, struct err *err);
    // Optional. Writes out buffered data; without it, readers may find the stream cut short.
    int (*finish)(struct sink *sink, struct err *err);
    struct copy_control *control;
};

struct source {
    // The number of bytes, which is 0 only at a clean end.
    int (*read)(struct source *source, void *bytes, size_t size, struct err *err);
    struct copy_control *control;
};

int sink_write(struct sink *sink, const void *bytes, size_t size, struct err *err);
int sink_finish(struct sink *sink, struct err *err);

// Reads exactly `size` bytes. -EINVAL if the stream is damaged or ends too soon.
int source_read_exactly(struct source *source, void *bytes, size_t size, struct err *err);
// Reads the rest of the stream, so that gzip verifies its checksum. Fails if anything but zeros is
// left.
int source_expect_end(struct source *source, struct err *err);
// The error for a stream that ends too soon.
int source_cut_short(struct err *err);

// A sink and a source for a descriptor of any kind, which the caller closes. If it is non-blocking,
// they notice a cancellation while they wait for the other end.
struct fd_sink {
    struct sink sink;
    int fd;
};

struct fd_source {
    struct source source;
    int fd;
};

struct fd_sink fd_sink(int fd, struct copy_control *control);
struct fd_source fd_source(int fd, struct copy_control *control);

// Gathers small writes into large ones. It borrows `output`.
struct buffered_sink {
    struct sink sink;
    struct sink *output;
    struct buf gathered;
};

struct buffered_sink buffered_sink(struct sink *output);
void buffered_sink_free(struct buffered_sink *buffered);

#define auto_buffered_sink __attribute__((cleanup(buffered_sink_free)))
