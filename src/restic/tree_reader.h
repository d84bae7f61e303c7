// Goes through a repository's trees depth first, in bounded memory at any depth and width.
#pragma once

#include "restic/node.h"
#include "restic/repository.h"

enum { TREE_DEEPEST = 65536 };

// Set `repository`, and leave the rest zeroed.
struct tree_reader {
    struct repository *repository;
    struct tree_node node; // the current one, valid until the next call
    size_t depth;          // the number of trees that have been entered

    struct spool text; // of those trees, one after another
    struct buf levels;
    struct arena arena;
};

// The next nodes are that tree's. After a failure the reader is where it was.
int tree_reader_enter(struct tree_reader *reader, const struct digest *tree, struct err *err);
// 1 and a node of the innermost tree, or 0 at its end.
int tree_reader_next(struct tree_reader *reader, struct err *err);
// Goes on to the node of that name. -ENOENT if the rest of the tree has none.
int tree_reader_find(struct tree_reader *reader, const char *name, struct err *err);
// The node is then the one from which that tree was entered, unless it was the first.
void tree_reader_leave(struct tree_reader *reader);
// The id of an entered tree; 0 is the first.
struct digest tree_reader_tree(const struct tree_reader *reader, size_t level);
void tree_reader_free(struct tree_reader *reader);

#define auto_tree_reader __attribute__((cleanup(tree_reader_free)))
