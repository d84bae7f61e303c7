// Makes files from a repository's trees, with the index loaded. Every name is one component and is
// made anew in a directory that the restore made, so nothing leads outside. Nothing is flushed, and
// after a failure the caller removes what was made.
#pragma once

#include "restic/node.h"
#include "restic/repository.h"
#include "tree/footprint.h"

struct extraction {
    struct repository *repository;
    int64_t most_bytes;     // -ERANGE rather than take more than about this
    struct footprint taken; // so far
    int64_t hole_bytes;
    bool counts_no_data; // a count is then a lower bound
};

// Fills an empty directory that nobody else can reach, and gives it the node's metadata. With a
// negative `fd` it only counts, and reads no file's data.
int extract_directory(struct extraction *extraction, const struct tree_node *directory, int fd,
                      struct err *err);
// Makes a node of any type in such a directory.
int extract_entry(struct extraction *extraction, const struct tree_node *node, int dir_fd,
                  const char *name, struct err *err);
// Writes a regular file's data into an image that reads as zeros, and has `most_bytes`.
int extract_disk(struct extraction *extraction, const struct tree_node *file, int image_fd,
                 struct err *err);
