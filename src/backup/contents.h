// Where in a backup the volume's files are, and what it says of their claim. With the index loaded.
#pragma once

#include "backup/catalog.h"
#include "restic/tree_reader.h"

// Leaves in `reader->node` the directory that stands for the volume's root. The reader is new.
int contents_find_root(struct tree_reader *reader, const struct backup *backup, struct err *err);
// Goes on from that node to the one at this path. It follows no link.
int contents_find_path(struct tree_reader *reader, const char *path, struct err *err);
// The claim's description, in the form of an archive's manifest; NULL for another program's backup.
int contents_read_description(struct repository *repository, const struct backup *backup,
                              struct arena *arena, struct json **ret, struct err *err);
