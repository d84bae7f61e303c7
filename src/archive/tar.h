// Trees as tar archives; docs/export.md describes the format. These block, and count the data that
// they move in the stream's copy_control.
#pragma once

#include "archive/stream.h"
#include "base/arena.h"
#include "tree/footprint.h"
#include "tree/inode.h"

enum { TAR_BLOCK = 512 };

// The one file in the archive of a raw block volume.
#define TAR_IMAGE_NAME "disk.img"

// Each writes a whole archive, and ends the stream. `comment` goes into a global header, which tar
// programs pass over. Nothing may write to the source meanwhile. A negative `root_fd` gives no
// entries.
int tar_write_tree(struct sink *out, const char *comment, int root_fd, struct err *err);
int tar_write_image(struct sink *out, const char *comment, int image_fd, struct err *err);
// The same with no comment, of one pinned file that is not a directory.
int tar_write_file(struct sink *out, const char *name, int pin_fd, const struct inode *inode,
                   struct err *err);

// Whether these TAR_BLOCK bytes have a header's checksum.
bool tar_is_header(const void *block);
// Reads the first header alone, and fails unless there is one. *ret is NULL if that header holds no
// comment.
int tar_read_comment(struct source *in, struct arena *arena, const char **ret, struct err *err);
// Reads all entries. The result is no less than what tar_extract_tree counts.
int tar_measure(struct source *in, struct footprint *ret, struct err *err);

// Each reads a whole archive, to the end of the stream, and flushes nothing. After a failure the
// caller removes what was made.
//   -EINVAL  damaged, cut short, past a limit, or with an entry that points outside
//   -ERANGE  a footprint of more than `most_bytes`, or a disk larger than that
// The directory is empty, and out of anybody else's reach. SELinux labels are dropped.
int tar_extract_tree(struct source *in, int root_fd, int64_t most_bytes, struct err *err);
// `image_fd` must read as zeros, since holes are skipped. The archive must hold exactly one regular
// file, of any name.
int tar_extract_image(struct source *in, int image_fd, int64_t most_bytes, struct err *err);
