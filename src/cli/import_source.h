// What `volume import` reads, and what that says about itself. These block.
#pragma once

#include "archive/decompress.h"
#include "codec/json.h"
#include "tree/footprint.h"

struct import_source {
    int fd;
    int64_t start;                // where the archive begins in its file; negative for a pipe
    struct decompressor *archive; // NULL for a folder
    struct buf head;              // what has been read of the archive, and is owed to the daemon
    struct json *manifest;        // NULL unless Orlop made the archive
};

// `path` is a folder, an archive, or "-". Close the source after a failure too.
int import_source_open(struct import_source *source, const char *path, struct arena *arena,
                       struct err *err);
// As far as it is known: 0 bytes if it is not. With `may_read_twice`, an archive in a file is read
// through unless its manifest tells.
int import_source_measure(struct import_source *source, bool may_read_twice, struct footprint *ret,
                          struct err *err);
// What came through a pipe, or from a file that has been deleted since, may have no other copy.
bool import_source_is_still_there(const struct import_source *source);
void import_source_close(struct import_source *source);

#define auto_import_source __attribute__((cleanup(import_source_close)))
