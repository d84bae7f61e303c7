// Hard links for tar's writer, in bounded memory. A hard-link entry names the path at which the
// file was first written, and the memory for those paths is limited. The files for which there is
// no room are postponed to another round, which walks the tree again.
#pragma once

#include "tree/copy_control.h"
#include "tree/inode_table.h"

// A zeroed one is empty.
struct tar_links {
    struct inode_table repeated; // a set: the files with several names inside the tree
    struct inode_table taken;    // a set: those of them that a round has written
    struct inode_table first_paths;
    size_t remembered_bytes;
    bool any_postponed;
};

// Walks the tree to fill `repeated`. The link count is not enough, since a file that snapshots
// share has links outside the tree. -EINVAL if the tree is too deep for an archive.
int tar_links_find(struct tar_links *links, int root_fd, const struct copy_control *control,
                   struct err *err);
// For a repeated file: whether this round writes it. *ret_first_path is NULL for its first name.
bool tar_links_take(struct tar_links *links, const struct inode *file, const char *path,
                    const char **ret_first_path);
// False if no other round is needed.
bool tar_links_next_round(struct tar_links *links);
void tar_links_free(struct tar_links *links);

#define auto_tar_links __attribute__((cleanup(tar_links_free)))
