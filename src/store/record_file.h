// A record as the file in its item's directory. docs/store.md describes the format.
#pragma once

#include "codec/json.h"
#include "store/record.h"

#define RECORD_FILE "record.json"

// Fills all but `kind` and `id`, which the directory's place tells. Strings are the document's.
// -EUCLEAN if the text is no record that this version understands.
int record_decode(const struct json *document, volume_type_finder *find_type, struct record *ret,
                  struct err *err);
// Sets the known members of `document`, an object, and keeps the others.
void record_encode(struct arena *arena, const struct record *record, struct json *document);

// These block. `item_fd` is the item's directory.
int record_read(int item_fd, volume_type_finder *find_type, struct arena *arena, struct record *ret,
                struct err *err);
// Atomic and durable. Members that this version does not know stay.
int record_replace(int item_fd, const struct record *record, struct err *err);

// One of the store's small JSON files; -EUCLEAN if it does not hold an object.
int document_read(int dir_fd, const char *name, struct arena *arena, struct json **ret,
                  struct err *err);
// For a directory that is not in place yet: flushes the file, but not the directory.
int document_write_new(int dir_fd, const char *name, const struct json *document, struct err *err);
int document_replace(int dir_fd, const char *name, const struct json *document, struct err *err);
