// Where on the disk a file's data lies, which shows what reflinks share. These block.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/err.h"

// Called for each extent, perhaps more than once. Returning false stops the search with -ECANCELED.
typedef bool extent_visitor(void *context, uint64_t disk_offset, uint64_t bytes);

// By FIEMAP. Data that has no place on the disk yet is left out.
int extents_of_file(int fd, extent_visitor *visit, void *context, struct err *err);
// Of a file on btrfs, or of all files of a subvolume. btrfs frees an extent only as a whole, so
// these give whole extents, however little of one a file uses.
int extents_on_btrfs(int fd, extent_visitor *visit, void *context, struct err *err);
