// What tar's writer and reader share, and the reader's view of an entry.
#pragma once

#include "archive/tar.h"
#include "base/buf.h"
#include "tree/metadata.h"

enum {
    TAR_CHUNK = 128 * 1024,
    // The reader's limits. The writer obeys them too, so that every export can be imported.
    TAR_LARGEST_HEADER = 8 * 1024 * 1024,
    TAR_MOST_EXTENTS = 1024 * 1024,
    TAR_DEEPEST = 65536,
};

#define PAX_ATTRIBUTE "SCHILY.xattr."
#define PAX_SPARSE "GNU.sparse."
// Tar has no type for sockets. They are empty files with this comment.
#define PAX_SOCKET_COMMENT "socket"

struct tar_header {
    char name[100], mode[8], uid[8], gid[8], size[12], mtime[12], checksum[8];
    char type;
    char link[100], magic[8], user[32], group[32], major[8], minor[8];
    union {
        char prefix[155];
        struct {
            char unused[41], extents[4][24], is_continued, size[12];
        } gnu;
    };
    char padding[12];
};
_Static_assert(sizeof(struct tar_header) == TAR_BLOCK, "a header is one block");

struct tar_extent {
    int64_t offset, length;
};

struct tar_entry {
    const char *path, *link;
    bool is_hard_link;
    struct inode inode;
    struct attribute *attributes;
    struct buf extents;   // of struct tar_extent: where a regular file's data goes, in order
    int64_t stored_bytes; // their sum, which follows in the stream
    const char *archive_comment;
    struct arena arena;
};

// 1 and the next entry, or 0 at the end of the archive. Starts by freeing *entry, which is zeroed
// at first. The caller reads the entry's data and its padding.
int tar_read_entry(struct source *in, struct tar_entry *entry, struct err *err);
int tar_read_padding(struct source *in, int64_t size, struct err *err);
// For the reader: takes the entry's extended attributes and ACLs from its pax records.
int tar_gather_attributes(const struct attribute *records, struct tar_entry *entry,
                          struct err *err);
// Passes over data and its padding.
int tar_skip_data(struct source *in, int64_t size, struct err *err);
// The disk space that the entry will take. A directory's first block is left out: it is counted
// when the directory first appears in a path.
int64_t tar_entry_footprint(const struct tar_entry *entry);
void tar_entry_free(struct tar_entry *entry);
#define auto_tar_entry __attribute__((cleanup(tar_entry_free)))

// The type flags '0' to '6', as file types. '1', a hard link, has none.
static const mode_t tar_file_types[] = {S_IFREG, 0, S_IFLNK, S_IFCHR, S_IFBLK, S_IFDIR, S_IFIFO};

static inline size_t tar_padding(int64_t size)
{
    return (size_t)((TAR_BLOCK - size % TAR_BLOCK) % TAR_BLOCK);
}

static inline int64_t tar_checksum(const struct tar_header *header)
{
    int64_t sum = 0;
    for (size_t i = 0; i < TAR_BLOCK; i++)
        sum += i - offsetof(struct tar_header, checksum) < sizeof header->checksum
                   ? ' '
                   : ((const unsigned char *)header)[i];
    return sum;
}
