// The directory of one kind's items. It counts its changes, so that the operations of a burst share
// a flush, and a flush with nothing to do makes no system call. Any thread may use it.
#pragma once

#include "base/err.h"

struct item_directory;

// It is `fd` or, unless `name` is NULL, that directory within it, which need not exist yet. Both
// are borrowed. The directory counts as changed, since an Orlop that was killed may have left it
// so.
struct item_directory *item_directory_new(int fd, const char *name);
void item_directory_free(struct item_directory *item_directory);

// Around each rename into or out of the directory. They keep errno.
void item_directory_begin_change(struct item_directory *item_directory);
void item_directory_end_change(struct item_directory *item_directory);
// Makes durable every change whose effect the caller can have seen.
int item_directory_flush(struct item_directory *item_directory, struct err *err);
