// YAML, and therefore JSON files too, to and from document trees. Scalars get the types that
// kubectl gives them, and nodes remember their line.
#pragma once

#include "codec/json.h"

enum {
    YAML_MAX_BYTES = 4 * 1024 * 1024, // of one file; twice that after expanding aliases
    YAML_MAX_NODES = 200000,          // of one file, after expanding aliases
};

enum yaml_style {
    YAML_LINE_MASK = (1 << 24) - 1,
    YAML_PLAIN = 1 << 24, // neither quoted, nor a block, nor tagged
    YAML_PLAIN_KEY = 1 << 25,
    YAML_FOLDED = 1 << 26,
    YAML_IN_FLOW = 1 << 27, // a member of {...}
};

// Returns an array of the documents, without the empty ones. A member's line is that of its key.
// Errors start with "NAME:LINE: " and never quote a value, which might be a secret.
int yaml_read(struct arena *arena, const char *name, const char *text, size_t length,
              struct json **ret_documents, struct err *err);
// The same, but a bad document does not hide the others: its message goes to the array `problems`.
struct json *yaml_read_leniently(struct arena *arena, const char *name, const char *text,
                                 size_t length, struct json *problems);
// The same for a caller with other rules than kubectl's. Scalars without a tag stay text, each
// node's `line` also holds its yaml_style, and "<<" overrides no key.
struct json *yaml_read_verbatim(struct arena *arena, const char *name, const char *text,
                                size_t length, struct json *problems);
// For a file that holds one mapping; an empty file gives an empty one. -ENOENT if it is missing.
int yaml_read_mapping_file(struct arena *arena, const char *path, struct json **ret,
                           struct err *err);
// Adds one document in block style, starting with "---".
void yaml_write(struct buf *out, const struct json *document);
