// One file or directory of a tree at rest, written to a sink. This blocks. Pods have made the tree,
// so no symbolic link on the path is followed.
#pragma once

#include "archive/stream.h"
#include "codec/json.h"

enum excerpt_form {
    // A line of JSON for each name in a directory, in no order, or for the one file.
    EXCERPT_LISTING,
    // A tar archive. A directory is its root; any other file is its one entry, EXCERPT_FILE_NAME.
    EXCERPT_TAR,
    EXCERPT_CONTENT, // the bytes of a regular file
};

#define EXCERPT_FILE_NAME "file"

// `path` starts at the root, with or without a slash. A negative `root_fd` is an empty tree, which
// can only be listed. *ret describes what the path names, as a line of a listing does.
//   -ENOENT  no such name    -EINVAL  the path has ".." or a link in it, or does not suit the form
int excerpt_write(struct sink *out, enum excerpt_form form, int root_fd, const char *path,
                  struct arena *arena, struct json **ret, struct err *err);
