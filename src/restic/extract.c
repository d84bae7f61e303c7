#include "restic/extract.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"
#include "base/random.h"
#include "base/str.h"
#include "codec/quantity.h"
#include "restic/blob_reader.h"
#include "restic/chunks.h"
#include "restic/lock.h"
#include "restic/target/pace.h"
#include "restic/tree_reader.h"
#include "tree/page_cache.h"
#include "tree/remove.h"
#include "tree/trail.h"

#define LINKS_PREFIX ".orlop-links-"

enum { INODE_BYTES = 256, RANDOM_DIGITS = 16, FEW_INODES = 1000 };

// A few trees that name each other twice over stand for any number of files, so each is counted
// only once. For a file with several names, `id` holds its numbers.
struct counted {
    struct digest id;
    struct footprint size; // until the tree has been left: what was taken before it
};

struct writing {
    struct extraction *extraction;
    struct digest root;
    struct disk_table counted;
    struct spool blob;
    struct write_behind behind;
    // Each file with several names has one more in a directory in here, by its number, until the
    // end. That takes no memory, however many there are.
    int root_fd, links_fd;
    char links_name[sizeof LINKS_PREFIX + RANDOM_DIGITS];
};

static int take_room(struct extraction *extraction, int64_t bytes, struct err *err)
{
    if (bytes > extraction->most_bytes - extraction->taken.bytes)
        return err_set(err, -ERANGE, "the backup's files take more than the %s there is room for",
                       quantity_human(extraction->most_bytes).text);
    extraction->taken.bytes += bytes;
    pace.done_bytes += bytes;
    return 0;
}

static int take_hole(struct extraction *extraction, int64_t bytes, struct err *err)
{
    extraction->hole_bytes += bytes;
    if (extraction->hole_bytes - extraction->most_bytes <= MOST_HOLE_BYTES)
        return 0;
    return err_set(err, -EFBIG, "the backup's holes are larger than the limit of %s",
                   quantity_human(MOST_HOLE_BYTES).text);
}

// The length of the blocks at the start that are all zeros, or of those that are not.
static size_t run_length(const char *bytes, size_t size, int64_t offset, bool of_zeros)
{
    size_t done = 0;
    while (done < size) {
        size_t length =
            MIN(size - done, FOOTPRINT_BLOCK - ((size_t)offset + done) % FOOTPRINT_BLOCK);
        const char *block = bytes + done;
        if ((!*block && memcmp(block, block + 1, length - 1) == 0) != of_zeros)
            break;
        done += length;
    }
    return done;
}

static int write_piece(struct writing *writing, int fd, const char *bytes, size_t size,
                       int64_t offset, bool is_dense, struct err *err)
{
    for (size_t done = 0, length; done < size; done += length) {
        size_t hole = is_dense ? 0 : run_length(bytes + done, size - done, offset, true);
        done += hole;
        offset += (int64_t)hole;
        length = is_dense ? size : run_length(bytes + done, size - done, offset, false);
        if (take_hole(writing->extraction, (int64_t)hole, err) < 0 ||
            take_room(writing->extraction, (int64_t)length, err) < 0)
            return err_code(err);
        if (file_write_at(fd, bytes + done, length, offset) < 0)
            return err_sys(err, "write");
        offset += (int64_t)length;
    }
    return 0;
}

static int malformed(struct err *err)
{
    return err_set(err, -EBADMSG, "the backup's description of it is malformed");
}

// Returns the file's size, which may be `most_size` at most.
static int64_t write_content(struct writing *writing, const struct tree_node *file, int fd,
                             int64_t most_size, struct err *err)
{
    struct repository *repository = writing->extraction->repository;
    struct span content = file->content;
    struct digest id;
    int64_t offset = 0;
    int r;
    while ((r = node_next_blob(&content, &id)) > 0) {
        bool is_hole = !file->is_dense && is_zero_chunk(&id);
        spool_truncate(&writing->blob, 0);
        if (is_hole ? take_hole(writing->extraction, CHUNK_BYTES, err) < 0
                    : blob_load(repository, BLOB_DATA, &id, &writing->blob, err) < 0)
            return err_code(err);
        struct span rest = spool_from(&writing->blob, 0);
        offset += is_hole ? CHUNK_BYTES : 0;
        if (offset + rest.size > most_size || (!is_hole && rest.size == 0))
            return malformed(err);
        size_t size;
        for (const char *piece; (piece = span_take(&rest, CHUNK_BYTES, &size));) {
            if (write_piece(writing, fd, piece, size, offset, file->is_dense, err) < 0)
                return err_code(err);
            if (file->inode.size > PAGE_CACHE_CHUNK)
                write_behind_add(&writing->behind, fd, offset, size, PAGE_CACHE_CHUNK);
            offset += (int64_t)size;
        }
    }
    return r < 0 || offset < file->inode.size ? malformed(err) : offset;
}

static bool has_other_names(const struct tree_node *node)
{
    return node->inode.links > 1 && node->inode.number;
}

static int count_content(struct writing *writing, const struct tree_node *file, struct err *err)
{
    struct extraction *extraction = writing->extraction;
    if (has_other_names(file)) {
        struct counted counted = {0};
        memcpy(&counted.id, (uint64_t[]){file->inode.number, file->inode.device},
               2 * sizeof(uint64_t));
        if (extraction->counts_no_data || disk_table_get(&writing->counted, &counted))
            return take_room(extraction, footprint_of_name(file->name), err);
        disk_table_put(&writing->counted, &counted);
    }
    struct span content = file->content;
    struct digest id;
    int64_t bytes = extraction->counts_no_data ? 0 : MIN(file->inode.size, INT64_MAX / 2);
    while (node_next_blob(&content, &id) > 0)
        bytes -= is_zero_chunk(&id) ? CHUNK_BYTES : 0;
    return take_room(extraction, MAX(footprint_of_data(0, 0, MAX(bytes, 0)), INODE_BYTES), err);
}

static int make_file(struct writing *writing, const struct tree_node *node, int dir_fd,
                     const char *name, struct err *err)
{
    const struct inode *inode = &node->inode;
    bool is_regular = S_ISREG(inode->mode);
    if (S_ISLNK(inode->mode) ? symlinkat(str_or(node->link, ""), dir_fd, name) < 0
                             : !is_regular && mknodat(dir_fd, name, (inode->mode & S_IFMT) | 0600,
                                                      inode->special_device) < 0)
        return err_sys(err, "make it");
    auto_close int fd = openat(
        dir_fd, name, (is_regular ? O_WRONLY | O_CREAT | O_EXCL : O_PATH) | O_NOFOLLOW | O_CLOEXEC,
        inode->mode & 0777);
    if (fd < 0)
        return err_sys(err, "make it");
    int64_t size = is_regular ? write_content(writing, node, fd, INT64_MAX, err) : 0;
    if (size < 0 || take_room(writing->extraction, MAX(INODE_BYTES - size, 0), err) < 0)
        return err_code(err);
    if (size > 0 && !node->is_dense && ftruncate(fd, size) < 0)
        return err_sys(err, "write");
    return metadata_apply(inode, &node->attributes, fd, true, err);
}

static int make_name(struct writing *writing, const struct tree_node *node, int dir_fd,
                     struct err *err)
{
    if (!has_other_names(node))
        return make_file(writing, node, dir_fd, node->name, err);
    if (writing->links_fd < 0) {
        strcpy(writing->links_name, LINKS_PREFIX); // NOLINT(*.insecureAPI.strcpy)
        random_hex(writing->links_name + strlen(LINKS_PREFIX), RANDOM_DIGITS);
        mkdirat(writing->root_fd, writing->links_name, 0700);
        if ((writing->links_fd = dir_open(writing->root_fd, writing->links_name, err)) < 0)
            return err_code(err);
    }
    char number[40];
    snprintf(number, sizeof number, "%" PRIx64 "-%" PRIx64, (uint64_t)node->inode.device,
             (uint64_t)node->inode.number);
    if (linkat(writing->links_fd, number, dir_fd, node->name, 0) == 0)
        return take_room(writing->extraction, footprint_of_name(node->name), err);
    if (errno != ENOENT)
        return err_sys(err, "make a hard link");
    if (make_file(writing, node, dir_fd, node->name, err) < 0)
        return err_code(err);
    return linkat(dir_fd, node->name, writing->links_fd, number, 0) < 0
               ? err_sys(err, "make a hard link")
               : 0;
}

// Counting costs a second reading of the trees, so it waits for a sign that they repeat: more files
// than the repository has blobs.
static int refuse_endless_tree(const struct writing *writing, struct err *err)
{
    const struct extraction *extraction = writing->extraction;
    struct repository *repository = extraction->repository;
    if ((uint64_t)extraction->taken.inodes != repository->index.blobs.count + FEW_INODES)
        return 0;
    struct extraction count = {repository, extraction->most_bytes, .counts_no_data = true};
    int64_t done_bytes = pace.done_bytes;
    int r = extract_directory(&count, &(struct tree_node){.subtree = writing->root}, -1, err);
    pace.done_bytes = done_bytes;
    return r;
}

// `trail` is empty if this only counts.
static int visit(struct writing *writing, struct tree_reader *reader, struct trail *trail,
                 struct err *err)
{
    struct extraction *extraction = writing->extraction;
    const struct tree_node *node = &reader->node;
    if (!node->name || !node->inode.mode)
        return err_set(err, -EBADMSG,
                       "the backup has an entry whose name or type no file may have; it was "
                       "damaged or made by hand");
    extraction->taken.inodes++;
    if (trail->count && refuse_endless_tree(writing, err) < 0)
        return err_code(err);
    if (!S_ISDIR(node->inode.mode))
        return trail->count ? make_name(writing, node, trail_top(trail)->fd, err)
                            : count_content(writing, node, err);
    if (take_room(extraction, FOOTPRINT_BLOCK, err) < 0)
        return err_code(err);
    if (!trail->count) {
        struct counted counted = {node->subtree, extraction->taken};
        if (disk_table_get(&writing->counted, &counted)) {
            extraction->taken.inodes += counted.size.inodes;
            return take_room(extraction, counted.size.bytes, err);
        }
        disk_table_put(&writing->counted, &counted);
    } else if (mkdirat(trail_top(trail)->fd, node->name, 0700) < 0 ||
               (errno = -trail_push(trail, node->name, &(struct inode){0}))) {
        return err_sys(err, "make it");
    }
    return tree_reader_enter(reader, &node->subtree, err);
}

// A directory gets its metadata last, since making its entries changes its times.
static int leave(struct writing *writing, struct tree_reader *reader, struct trail *trail,
                 struct err *err)
{
    tree_reader_leave(reader);
    if (!reader->depth)
        return 0;
    const struct tree_node *node = &reader->node;
    if (!trail->count) {
        const struct footprint taken = writing->extraction->taken;
        struct counted counted = {.id = node->subtree};
        disk_table_get(&writing->counted, &counted);
        counted.size = (struct footprint){taken.bytes - counted.size.bytes,
                                          taken.inodes - counted.size.inodes};
        disk_table_put(&writing->counted, &counted);
        return 0;
    }
    if (metadata_apply(&node->inode, &node->attributes, trail_top(trail)->fd, true, err) < 0)
        return err_code(err);
    errno = -trail_pop(trail, NULL);
    return errno ? err_sys(err, "go back up") : 0;
}

static int write_tree(struct writing *writing, struct err *err)
{
    struct repository *repository = writing->extraction->repository;
    auto_tree_reader struct tree_reader reader = {.repository = repository};
    auto_trail struct trail trail = {0};
    if (writing->root_fd >= 0 &&
        (errno = -trail_start(&trail, writing->root_fd, &(struct inode){0})))
        return err_sys(err, "open the directory");
    int r = tree_reader_enter(&reader, &writing->root, err);
    while (r == 0 && reader.depth) {
        if (lock_tend(repository, err) < 0 || (r = tree_reader_next(&reader, err)) < 0)
            return err_code(err);
        r = r ? visit(writing, &reader, &trail, err) : leave(writing, &reader, &trail, err);
        if (r < 0 && r != -ECANCELED && r != -ERANGE)
            err_prefix(err, "%s%.60s/%.100s", trail.count > 2 ? ".../" : "",
                       trail.count ? trail_name(&trail, trail.count - 1) : "...",
                       str_or(reader.node.name, "?"));
    }
    return r;
}

// `r` is the result so far.
static int finish(struct writing *writing, int r, struct err *err)
{
    struct err later;
    spool_free(&writing->blob);
    if (write_behind_finish(&writing->behind, r < 0 ? &later : err) < 0 && r >= 0)
        r = err_code(err);
    if (writing->links_fd >= 0 && r >= 0)
        r = tree_remove(writing->root_fd, writing->links_name, NULL, err);
    fd_close(&writing->links_fd);
    return r < 0 ? r : 0;
}

int extract_directory(struct extraction *extraction, const struct tree_node *directory, int fd,
                      struct err *err)
{
    struct writing writing = {extraction, directory->subtree,
                              DISK_TABLE_OF(struct counted, sizeof(struct digest)), .root_fd = fd,
                              .links_fd = -1};
    int r = finish(&writing, write_tree(&writing, err), err);
    disk_table_free(&writing.counted);
    return r < 0 || fd < 0
               ? r
               : metadata_apply(&directory->inode, &directory->attributes, fd, true, err);
}

int extract_entry(struct extraction *extraction, const struct tree_node *node, int dir_fd,
                  const char *name, struct err *err)
{
    struct writing writing = {extraction, .links_fd = -1};
    if (!node->inode.mode)
        return malformed(err);
    if (!S_ISDIR(node->inode.mode))
        return finish(&writing, make_file(&writing, node, dir_fd, name, err), err);
    auto_close int fd = mkdirat(dir_fd, name, 0700) < 0 ? err_sys(err, "make %s", name)
                                                        : dir_open(dir_fd, name, err);
    return fd < 0 ? fd : extract_directory(extraction, node, fd, err);
}

int extract_disk(struct extraction *extraction, const struct tree_node *file, int image_fd,
                 struct err *err)
{
    struct writing writing = {extraction, .links_fd = -1};
    struct tree_node disk = *file;
    disk.is_dense = false;
    int64_t size = S_ISREG(disk.inode.mode)
                       ? write_content(&writing, &disk, image_fd, extraction->most_bytes, err)
                       : malformed(err);
    return finish(&writing, size < 0 ? (int)size : 0, err);
}
