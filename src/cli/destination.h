// Where `orlop snapshot cp` puts its copy. The copy is made in a hidden directory beside that
// place, and gets its name by one rename once it is whole and flushed.
#pragma once

#include "archive/stream.h"
#include "base/arena.h"

struct destination {
    const char *path, *name; // of the copy, once it is in place
    bool may_overwrite;
    int parent_fd, draft_fd;
    const char *draft_name; // NULL until it is made
};

#define DESTINATION_NONE ((struct destination){.parent_fd = -1, .draft_fd = -1})

// If `path` is a directory, the copy goes into it, named as the last part of `source_path`. It may
// lie in a volume, where a pod can plant links, so a path with a symbolic link is refused.
int destination_open(struct destination *destination, const char *path, const char *source_path,
                     bool may_overwrite, struct arena *arena, struct err *err);
// Reads an EXCERPT_TAR. The context is the destination.
int destination_extract(void *context, struct source *in, struct err *err);
// `type` is that of the file, as a listing names it.
int destination_commit(const struct destination *destination, const char *type, struct err *err);
// Removes whatever was not committed.
void destination_close(struct destination *destination);
#define auto_destination __attribute__((cleanup(destination_close)))
