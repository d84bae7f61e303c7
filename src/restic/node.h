// One entry of a directory, as a tree blob has it.
#pragma once

#include "base/spool.h"
#include "codec/json.h"
#include "crypto/sha256.h"
#include "tree/metadata.h"

struct tree_node {
    const char *name;   // NULL if it is none that a file could have
    struct inode inode; // its mode is 0 for a type that is not known
    const char *link;   // a symbolic link's destination
    struct attribute *attributes;
    // Names of one file share `inode.number` and `inode.device`, and have `inode.links` above 1.
    bool is_dense; // a regular file without holes; only Orlop's backups say so
    bool has_subtree;
    struct digest subtree;
    struct span content; // a regular file's blobs, for node_next_blob
};

// Adds the node's members, without `content`, `subtree` and the closing brace. -E2BIG if
// node_read would refuse it.
int node_write(const struct tree_node *node, struct spool *out, struct err *err);
// -EBADMSG if the cursor is not at a node.
int node_read(struct span *cursor, struct arena *arena, struct tree_node *ret);
// 1 and the next id, 0 at the end, or -EBADMSG.
int node_next_blob(struct span *content, struct digest *ret);
