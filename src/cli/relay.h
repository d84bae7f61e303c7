// Carries an archive between a file or pipe and the daemon. The daemon gets one end of a socket
// pair, so it never holds the user's file, and never waits for a dead network filesystem.
#pragma once

#include "archive/decompress.h"
#include "archive/stream.h"
#include "codec/json.h"
#include "crypto/sha256.h"

struct relay {
    int fd;
    bool to_daemon;
    struct decompressor *source; // is read in place of `fd`; may be NULL
    const struct buf *head;      // what has been read already; may be NULL
    struct sha256 *digest;       // is fed all that is written; may be NULL
    bool compresses;             // with zstd, what comes from the daemon
    bool is_flushed_afterwards;  // `fd` is a file, so its writeback starts at once
};

// As progress_call. After a success, all of an archive from the daemon has been written to `fd`.
int relay_call(const struct relay *relay, const char *socket, const char *method,
               const struct json *params, struct arena *arena, struct json **ret_result,
               struct err *err);

// Has `reader` take what the daemon sends, on a thread of its own. It must read to the end, or
// fail.
typedef int relay_reader(void *context, struct source *in, struct err *err);
int relay_call_reading(relay_reader *reader, void *context, const char *socket, const char *method,
                       const struct json *params, struct arena *arena, struct json **ret_result,
                       struct err *err);
