// What `volume import` reads, and what that says about itself. These block.
#pragma once

#include "archive/decompress.h"
#include "codec/json.h"
#include "tree/footprint.h"

struct import_source {
    int fd;
    int64_t start;                // where the archive begins in its file; negative for a pipe
    struct decompressor *archive; // NULL for a directory
    struct buf head;              // bytes already read, which the daemon must get first
    struct json *manifest;        // NULL unless Orlop made the archive
};

// `path` is a directory, an archive, or "-". Close the source after a failure too.
int import_source_open(struct import_source *source, const char *path, struct arena *arena,
                       struct err *err);
// The space that the data will take; 0 bytes if that is unknown. With `may_read_twice`, an archive
// in a file is read to its end, unless its manifest states the figure.
int import_source_measure(struct import_source *source, bool may_read_twice, struct footprint *ret,
                          struct err *err);
// Whether the source could be read again. If it was a pipe, or has been deleted, the imported
// volume may be the only copy.
bool import_source_is_still_there(const struct import_source *source);
void import_source_close(struct import_source *source);

#define auto_import_source __attribute__((cleanup(import_source_close)))
