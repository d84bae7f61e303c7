// The text of the directories that are open lies in one spool, the innermost last. When one is
// complete it is stored and cut off, and its id ends the node that its parent has begun. A node has
// nothing that differs between two copies, so an unchanged volume gives the same trees.
#include <limits.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "backup/volume_source.h"
#include "base/file.h"
#include "base/str.h"
#include "restic/blob_reader.h"
#include "restic/chunks.h"
#include "restic/lock.h"
#include "restic/node.h"
#include "restic/pack_writer.h"
#include "restic/target/pace.h"
#include "tree/page_cache.h"

enum { READS_BEFORE_READ_AHEAD = 16 };

struct saving {
    struct volume_source *source;
    struct repository *repository;
    struct spool text, chunk;
    struct buf starts; // an int64_t for each open directory: where its text begins
    struct digest last_tree, zeros;
    bool has_zeros;
    size_t reads_in_a_row; // since a stamp last spared one
};

// A regular file that is being read.
struct open_file {
    int fd;
    const struct inode *live; // NULL if nothing vouches for it
    const struct tree_node *node;
    int64_t next_data;
};

static void open_tree(struct saving *saving)
{
    buf_add(&saving->starts, &(int64_t){spool_size(&saving->text)}, sizeof(int64_t));
    spool_add_text(&saving->text, "{\"nodes\":[");
}

static void add_separator(struct spool *text)
{
    if (*(const char *)spool_view(text, spool_size(text) - 1, 1) != '[')
        spool_add_text(text, ",");
}

static void add_id(struct spool *text, const struct digest *id)
{
    spool_add_text(text, "\"");
    spool_add_text(text, digest_hex(id).text);
    spool_add_text(text, "\"");
}

// A directory stays open, and any other node lacks its end.
static int begin_node(struct saving *saving, const struct tree_node *node, struct err *err)
{
    if (spool_size(&saving->text) > LARGEST_TREE_BLOB / 4)
        return err_set(err, -EFBIG,
                       "its directory has too many files for a backup, or too large ones; spread "
                       "them over several, or exclude it");
    add_separator(&saving->text);
    if (node_write(node, &saving->text, err) < 0)
        return err_code(err);
    if (S_ISDIR(node->inode.mode)) {
        spool_add_text(&saving->text, ",\"subtree\":");
        open_tree(saving);
    }
    return 0;
}

static int close_tree(struct saving *saving, struct err *err)
{
    int64_t start;
    saving->starts.length -= sizeof start;
    memcpy(&start, saving->starts.data + saving->starts.length, sizeof start);
    spool_add_text(&saving->text, "]}\n");
    if (blob_save(saving->repository, BLOB_TREE, spool_from(&saving->text, start),
                  &saving->last_tree, err) < 0)
        return err_code(err);
    spool_truncate(&saving->text, start);
    add_id(&saving->text, &saving->last_tree);
    spool_add_text(&saving->text, "}");
    return 0;
}

static bool is_hole(struct open_file *file, int64_t offset, size_t size)
{
    if (file->node->is_dense)
        return false;
    if (file->next_data <= offset) {
        file->next_data = lseek(file->fd, offset, SEEK_DATA);
        if (file->next_data < 0 && errno == ENXIO)
            file->next_data = INT64_MAX;
    }
    return file->next_data >= offset + (int64_t)size;
}

// What pods have in the page cache stays there, and nothing else does.
static int read_chunk(struct saving *saving, const struct open_file *file, int64_t offset,
                      size_t size, struct err *err)
{
    bool is_in_place = saving->source->is_in_place;
    bool is_cold = !is_in_place || page_cache_fetch(file->fd, offset, size);
    char *room = spool_reserve(&saving->chunk, size);
    saving->reads_in_a_row += offset == 0;
    ssize_t got = pread(file->fd, room, size, offset);
    if (got < 0)
        return err_sys(err, "read");
    if ((size_t)got < size && !is_in_place)
        return err_set(err, -EIO, "it is shorter than its size says; check the disk");
    // A file that a pod has just cut short is filled up with zeros.
    memset(room + got, 0, size - (size_t)got);
    spool_commit(&saving->chunk, size);
    int64_t start = is_in_place ? offset : offset - offset % PAGE_CACHE_CHUNK;
    if (is_cold)
        page_cache_drop(file->fd, start, (size_t)(offset - start) + size);
    return 0;
}

static int save_chunk(struct saving *saving, struct open_file *file, int64_t offset, size_t size,
                      struct digest *ret, struct err *err)
{
    struct file_stamps *stamps = &saving->source->stamps;
    struct stamp stamp;
    bool is_empty = is_hole(file, offset, size), is_stamped = file->live && !is_empty;
    if (is_empty && size == CHUNK_BYTES && saving->has_zeros) {
        *ret = saving->zeros;
        return 0;
    }
    if (is_stamped && stamp_recall(stamps, file->live, offset / CHUNK_BYTES, &stamp) &&
        index_has_blob(saving->repository, BLOB_DATA, &stamp.blob)) {
        saving->reads_in_a_row = 0;
        *ret = stamp.blob;
        return 0;
    }
    spool_truncate(&saving->chunk, 0);
    if (is_empty) {
        memset(spool_reserve(&saving->chunk, size), 0, size);
        spool_commit(&saving->chunk, size);
    } else if (read_chunk(saving, file, offset, size, err) < 0) {
        return err_code(err);
    }
    if (blob_save(saving->repository, BLOB_DATA, spool_from(&saving->chunk, 0), ret, err) < 0)
        return err_code(err);
    if (is_empty && size == CHUNK_BYTES) {
        saving->zeros = *ret;
        saving->has_zeros = true;
    }
    stamp.blob = *ret;
    if (is_stamped)
        stamp_remember(stamps, &stamp, file->node->inode.accessed);
    return 0;
}

static int save_file(struct saving *saving, struct tree_node *node, int fd,
                     const struct inode *live, struct err *err)
{
    struct open_file file = {fd, live, node, 0};
    int64_t size = node->inode.size;
    node->is_dense = size > 0 && !saving->source->is_block && lseek(fd, 0, SEEK_HOLE) >= size;
    if (saving->source->is_in_place || saving->source->is_block)
        page_cache_take_over(fd);
    if (begin_node(saving, node, err) < 0)
        return err_code(err);
    spool_add_text(&saving->text, ",\"content\":[");
    for (int64_t offset = 0; offset < size; offset += CHUNK_BYTES) {
        struct digest id;
        size_t length = (size_t)MIN(size - offset, CHUNK_BYTES);
        if (lock_tend(saving->repository, err) < 0 ||
            save_chunk(saving, &file, offset, length, &id, err) < 0)
            return err_code(err);
        add_separator(&saving->text);
        add_id(&saving->text, &id);
        pace.done_bytes += (int64_t)length;
    }
    spool_add_text(&saving->text, "]}");
    return 0;
}

// The stamp of a file's first chunk has the access time. A file that starts with data gets that
// stamp when the chunk is read.
static void settle_access_time(struct file_stamps *stamps, const struct inode *live,
                               struct inode *inode)
{
    struct stamp stamp;
    if (stamp_recall(stamps, live, 0, &stamp))
        inode->accessed = (struct timespec){stamp.accessed_s, stamp.accessed_ns};
    else if (!S_ISREG(inode->mode) || inode->size == 0 || inode->allocated_bytes < inode->size)
        stamp_remember(stamps, &stamp, inode->accessed);
}

static void settle_links(struct volume_source *source, struct inode *inode)
{
    struct linked_file file = {.device = inode->device, .number = inode->number};
    if (inode->links > 1 && !S_ISDIR(inode->mode))
        disk_table_get(&source->links, &file);
    inode->links = (uint32_t)file.names;
    inode->number = file.invented_number;
}

static int save_entry(struct saving *saving, struct sorted_walk *walk, int step, const char *name,
                      struct err *err)
{
    struct volume_source *source = saving->source;
    int dir_fd = trail_top(&walk->trail)->fd;
    auto_close int pin_fd = step == WALK_FILE ? inode_pin(dir_fd, walk->name, &walk->inode) : -1;
    if (step == WALK_FILE && source->is_in_place &&
        (pin_fd == -ENOENT || S_ISDIR(walk->inode.mode)))
        return 0;
    struct tree_node node = {.name = name, .inode = walk->inode};
    auto_close int data_fd = S_ISREG(node.inode.mode) ? inode_open_pinned(pin_fd) : -1;
    int fd = S_ISREG(node.inode.mode) ? data_fd : step == WALK_FILE ? pin_fd : dir_fd;
    if (fd < 0)
        return err_set(err, fd, "open: %s", strerror(-fd));

    auto_arena struct arena arena = {0};
    struct inode live;
    bool is_vouched_for = file_stamps_follow(&source->stamps, walk, step, &live);
    if (is_vouched_for)
        settle_access_time(&source->stamps, &live, &node.inode);
    settle_links(source, &node.inode);
    if (metadata_read_attributes(fd, true, &arena, &node.attributes, err) < 0)
        return err_code(err);
    // Where file after file has had to be read, the next ones will too.
    if (step == WALK_FILE && !source->is_in_place &&
        saving->reads_in_a_row >= READS_BEFORE_READ_AHEAD)
        sorted_walk_read_ahead(walk);
    if (S_ISREG(node.inode.mode))
        return save_file(saving, &node, fd, is_vouched_for ? &live : NULL, err);
    if (S_ISLNK(node.inode.mode)) {
        char *destination = arena_alloc(&arena, PATH_MAX + 1);
        if (readlinkat(fd, "", destination, PATH_MAX) < 0)
            return err_sys(err, "read the link");
        node.link = destination;
    }
    int r = begin_node(saving, &node, err);
    if (step == WALK_FILE)
        spool_add_text(&saving->text, "}");
    return r;
}

static int save_tree(struct saving *saving, const char *name, struct err *err)
{
    struct volume_source *source = saving->source;
    auto_sorted_walk struct sorted_walk walk = {.root_fd = source->fd,
                                                .excluded = source->excluded};
    int step;
    while ((step = sorted_walk_next(&walk, err)) > 0) {
        int r = lock_tend(saving->repository, err);
        if (r == 0 && step == WALK_LEAVE) {
            file_stamps_follow(&source->stamps, &walk, step, NULL);
            r = close_tree(saving, err);
        } else if (r == 0) {
            r = save_entry(saving, &walk, step, walk.path.length ? walk.name : name, err);
        }
        // What the target or the clock has done is not about this file.
        if (r < 0)
            return saving->repository->writer.failure.code || r == -ECANCELED || r == -ETIME
                       ? r
                       : sorted_walk_blame(&walk, err);
    }
    return step;
}

// For what is no tree of files: a raw disk, or an image that was never mounted.
static int save_stand_in(struct saving *saving, const char *name, struct err *err)
{
    struct volume_source *source = saving->source;
    const struct tree_node directory = {
        .name = name, .inode = {.mode = S_IFDIR | (source->is_block ? 0700 : 0777)}};
    struct tree_node disk = {
        .name = DISK_NAME,
        .inode = {.mode = S_IFREG | 0600, .size = source->survey.apparent_bytes}};
    struct inode live;
    if (begin_node(saving, &directory, err) < 0 ||
        (source->is_block &&
         save_file(saving, &disk, source->fd,
                   file_stamps_vouch_for_image(&source->stamps, source->fd, &live) ? &live : NULL,
                   err) < 0))
        return err_code(err);
    return close_tree(saving, err);
}

static int save_description(struct saving *saving, const char *claim, const char *text,
                            struct err *err)
{
    char name[NAME_MAX + 1];
    description_name(claim, name);
    const struct tree_node file = {
        .name = name, .inode = {.mode = S_IFREG | 0600, .size = (int64_t)strlen(text)}};
    struct digest id;
    spool_truncate(&saving->chunk, 0);
    spool_add_text(&saving->chunk, text);
    if (blob_save(saving->repository, BLOB_DATA, spool_from(&saving->chunk, 0), &id, err) < 0 ||
        begin_node(saving, &file, err) < 0)
        return err_code(err);
    spool_add_text(&saving->text, ",\"content\":[");
    add_id(&saving->text, &id);
    spool_add_text(&saving->text, "]}");
    return 0;
}

void description_name(const char *claim, char ret[NAME_MAX + 1])
{
    bool fits = strlen(claim) + strlen("_claim.json") <= NAME_MAX;
    snprintf(ret, NAME_MAX + 1, fits ? "%s_claim.json" : "%s_", claim);
}

int volume_source_save(struct volume_source *source, struct repository *repository,
                       const char *namespace, const char *claim, const char *description,
                       struct digest *ret_tree, struct err *err)
{
    struct saving saving = {.source = source, .repository = repository};
    open_tree(&saving);
    bool is_saved =
        begin_node(&saving,
                   &(struct tree_node){.name = namespace, .inode = {.mode = S_IFDIR | 0700}},
                   err) == 0 &&
        (source->fd < 0 || source->is_block ? save_stand_in : save_tree)(&saving, claim, err) ==
            0 &&
        save_description(&saving, claim, description, err) == 0 && close_tree(&saving, err) == 0 &&
        close_tree(&saving, err) == 0;
    *ret_tree = saving.last_tree;
    spool_free(&saving.text);
    spool_free(&saving.chunk);
    buf_free(&saving.starts);
    return is_saved ? 0 : err_code(err);
}
