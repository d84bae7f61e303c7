// Opening the store: its lock, its identity and its directories.
#include "store/store.h"

#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/random.h"
#include "base/str.h"
#include "store/ids.h"
#include "store/item_directory.h"
#include "store/kept_files.h"
#include "store/moves.h"
#include "store/record_file.h"
#include "store/store_marker.h"
#include "store/trash.h"
#include "tree/labels.h"

enum { STORE_FORMAT = 1 };

const char *store_directory_name(enum item_kind kind)
{
    return kind == ITEM_SNAPSHOT ? "snapshots" : "volumes";
}

// The parents may be others' too, such as the kubelet's, and must stay open to them.
static int make_root(const char *path, struct err *err)
{
    return dir_make_all(path, 0755, err);
}

static int lock_root(struct store *store, const char *path, struct err *err)
{
    store->root_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store->root_fd < 0)
        return err_sys(err, "open it");
    if (flock(store->root_fd, LOCK_EX | LOCK_NB) == 0)
        return 0;
    if (errno == EWOULDBLOCK)
        return err_set(err, -EBUSY,
                       "another Orlop is already running on it; stop that one, or choose another "
                       "%s",
                       *store->node_id ? "path" : "--state-dir");
    return err_sys(err, "lock it");
}

static int read_identity(struct store *store, struct err *err)
{
    auto_arena struct arena arena = {0};
    struct json *identity;
    int r = document_read(store->root_fd, STORE_IDENTITY_FILE, &arena, &identity, err);
    if (r < 0)
        return r;
    int64_t format = json_get_int(identity, "format", 0);
    const char *id = json_get_string(identity, "id");
    if (format > STORE_FORMAT)
        return err_set(err, -ENOTSUP, "it has format %lld, which needs a newer Orlop",
                       (long long)format);
    if (format < 1 || !store_id_is_valid(id))
        return err_set(err, -EUCLEAN, STORE_IDENTITY_FILE " has no valid \"format\" and \"id\"");
    memcpy(store->id, id, sizeof store->id);
    const char *pool_of = json_get_string(identity, "poolOf");
    if (str_eq(pool_of, store->node_id))
        return 0;
    if (!*store->node_id)
        return err_set(err, -EINVAL,
                       "it is a pool of the node with store %.16s; name it under `pools`, and give "
                       "stateDir another directory",
                       pool_of);
    return err_set(err, -ENOMEDIUM,
                   "it belongs to another node, whose store is %.16s; choose another path, or see "
                   "the manual's pools.md to take it over",
                   str_or(pool_of, id));
}

// A store empties some of its directories, so it must not take over a user's.
static int refuse_taken_names(const struct store *store, struct err *err)
{
    static const char *const names[] = {"incoming",     "trash",   "volumes", "snapshots",
                                        KEPT_DIRECTORY, "ballast", "arriving"};
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (faccessat(store->root_fd, names[i], F_OK, 0) == 0)
            return err_set(err, -EEXIST,
                           "it is no store, but holds \"%s\", which a store would take for its "
                           "own; name a new directory",
                           names[i]);
    return 0;
}

// make_directories flushes the rename.
static int make_identity(struct store *store, struct err *err)
{
    auto_arena struct arena arena = {0};
    if (refuse_taken_names(store, err) < 0)
        return err_code(err);
    random_hex(store->id, STORE_ID_DIGITS);
    int r = document_write_new(store->root_fd, STORE_IDENTITY_FILE ".new",
                               json_build(&arena, "{format: %ld, id: %s, poolOf: %s}",
                                          (int64_t)STORE_FORMAT, store->id,
                                          str_or(store->node_id, NULL)),
                               err);
    if (r == 0 && renameat(store->root_fd, STORE_IDENTITY_FILE ".new", store->root_fd,
                           STORE_IDENTITY_FILE) < 0)
        return err_sys(err, "make " STORE_IDENTITY_FILE);
    return r;
}

static int establish_identity(struct store *store, const char *path, const char *marker_dir,
                              struct err *err)
{
    int r = read_identity(store, err);
    if (r == 0)
        return store_marker_check(marker_dir, path, store->id, err);
    // The directories are made after the identity. A new id would strand the volumes in them, whose
    // PersistentVolumes name the old one.
    bool was_store = faccessat(store->root_fd, store_directory_name(ITEM_VOLUME), F_OK, 0) == 0;
    if (r == -EUCLEAN || (r == -ENOENT && was_store))
        return err_set(err, -EUCLEAN,
                       "%s; write it again as {\"format\": 1, \"id\": \"ID\"}, with the id from "
                       "the Node's topology label or from %s",
                       err->msg, marker_dir);
    if (r != -ENOENT)
        return r;
    r = store_marker_check(marker_dir, path, NULL, err);
    return r < 0 ? r : make_identity(store, err);
}

// The store's directory and those above it on its filesystem. Whoever made them, be it an installer
// or an Orlop that was killed, may not have flushed them.
static int flush_path(int root_fd, struct err *err)
{
    auto_close int fd = dir_open(root_fd, ".", err);
    struct stat here, above;
    while (fd >= 0) {
        if (dir_flush(fd, err) < 0)
            return err_code(err);
        if (fstat(fd, &here) < 0 || fstatat(fd, "..", &above, 0) < 0)
            return err_sys(err, "look at the directories above it");
        if (above.st_dev != here.st_dev || above.st_ino == here.st_ino)
            return 0;
        auto_close int child_fd = fd;
        fd = dir_open(child_fd, "..", err);
    }
    // Orlop did not make a directory that it may not open, and so need not flush it.
    return fd == -EACCES ? 0 : fd;
}

// Returns 1 if any was missing.
static int make_directories(const struct store *store, struct err *err)
{
    const char *const names[] = {"incoming", "trash", store_directory_name(ITEM_VOLUME),
                                 store_directory_name(ITEM_SNAPSHOT)};
    bool made = false;
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        if (faccessat(store->root_fd, names[i], F_OK, 0) == 0)
            continue;
        if (!made && flush_path(store->root_fd, err) < 0)
            return err_code(err);
        if (mkdirat(store->root_fd, names[i], 0700) < 0)
            return err_sys(err, "make directory %s", names[i]);
        made = true;
    }
    return made;
}

static int open_directories(struct store *store, struct err *err)
{
    int r = store->incoming_fd = dir_open(store->root_fd, "incoming", err);
    if (r >= 0)
        r = store->trash_fd = dir_open(store->root_fd, "trash", err);
    for (int kind = 0; r >= 0 && kind < ITEM_KINDS; kind++) {
        r = store->items_fd[kind] = dir_open(store->root_fd, store_directory_name(kind), err);
        store->item_directories[kind] = item_directory_new(store->items_fd[kind], NULL);
    }
    store->kept_directory = item_directory_new(store->root_fd, KEPT_DIRECTORY);
    store->root_directory = item_directory_new(store->root_fd, NULL);
    store->journal = journal_new();
    return r < 0 ? r : 0;
}

// An Orlop that was killed may have left renames unflushed, which this one is about to rely on.
static int settle(const struct store *store, struct err *err)
{
    auto_arena struct arena arena = {0};
    const char **drafts;
    int r = item_directory_flush(store->root_directory, err);
    if (r == 0)
        r = store_flush_all(store, err);
    // Otherwise a power cut could bring back the file of moves that have been made.
    if (r == 0)
        r = dir_flush(store->incoming_fd, err);
    if (r < 0 || store_has_unsettled_moves(store))
        return r;
    r = dir_list(store->incoming_fd, ".", &arena, &drafts, err);
    for (; r == 0 && *drafts; drafts++)
        r = trash_put(store, store->incoming_fd, *drafts, err);
    return r;
}

static struct store unopened(volume_type_finder *find_type)
{
    return (struct store){.find_type = find_type,
                          .root_fd = -1,
                          .incoming_fd = -1,
                          .trash_fd = -1,
                          .items_fd = {-1, -1}};
}

// Once it is locked and has its identity.
static int open_contents(struct store *ret, const char *path, struct err *err)
{
    random_bytes(&ret->opening_id, sizeof ret->opening_id);
    int is_new = make_directories(ret, err);
    int r = is_new < 0 ? is_new : open_directories(ret, err);
    if (r == 0)
        r = store_finish_moves(ret, err);
    // Pods can still read their volumes from a disk that takes no writes, but a new store has none.
    struct err trouble;
    if (r == 0 && settle(ret, &trouble) < 0) {
        if (is_new)
            r = err_set(err, trouble.code, "%s", trouble.msg);
        else
            log_warn("store at %s: %s", path, trouble.msg);
    }
    return r;
}

int store_open(const char *path, const char *marker_dir, volume_type_finder *find_type,
               struct store *ret, struct err *err)
{
    *ret = unopened(find_type);
    int r = 0;
    // If the data disk is missing, not even the store's directory is made on the disk beneath it.
    if (access(path, F_OK) < 0)
        r = store_marker_check(marker_dir, path, NULL, err) < 0 ? err_code(err)
                                                                : make_root(path, err);
    if (r == 0)
        r = lock_root(ret, path, err);
    if (r == 0)
        r = establish_identity(ret, path, marker_dir, err);
    if (r == 0)
        r = open_contents(ret, path, err);
    struct err trouble;
    if (r < 0) {
        store_close(ret);
        return err_wrap(err, "store at %s", path);
    }
    if (store_marker_note(marker_dir, path, ret->id, &trouble) < 0)
        log_warn("only /etc/fstab can show a missing data disk, since the store cannot be noted "
                 "in %s: %s",
                 marker_dir, trouble.msg);
    return 0;
}

static int establish_pool_identity(struct store *store, const struct pool_identity *wanted,
                                   struct err *err)
{
    int r = read_identity(store, err);
    bool was_store = faccessat(store->root_fd, store_directory_name(ITEM_VOLUME), F_OK, 0) == 0;
    if (r == -EUCLEAN || (r == -ENOENT && was_store && wanted->must_exist))
        return err_set(err, -EUCLEAN,
                       "%s; write it again as {\"format\": 1, \"id\": \"%s\", \"poolOf\": "
                       "\"%s\"}",
                       err->msg, str_or(wanted->id, "16 hexadecimal digits"), wanted->node_id);
    if (r == -ENOENT && !wanted->must_exist) {
        label_copy(wanted->label_fd, store->root_fd);
        return make_identity(store, err);
    }
    if (r == 0 && *wanted->id && !str_eq(store->id, wanted->id))
        return err_set(err, -ENOMEDIUM, "another pool of this node is there; mount the right disk");
    return r;
}

int store_open_pool(const char *path, const struct pool_identity *wanted,
                    volume_type_finder *find_type, struct store *ret, struct err *err)
{
    *ret = unopened(find_type);
    memcpy(ret->node_id, wanted->node_id, sizeof ret->node_id);
    int r = wanted->must_exist ? 0 : make_root(path, err);
    if (r == 0)
        r = lock_root(ret, path, err);
    if (r == 0)
        r = establish_pool_identity(ret, wanted, err);
    if (r == -ENOENT && wanted->must_exist)
        r = err_set(err, -ENOMEDIUM, "the pool is not there; mount its disk");
    if (r == 0)
        r = open_contents(ret, path, err);
    if (r < 0)
        store_close(ret);
    return r;
}

void store_close(struct store *store)
{
    fd_close(&store->incoming_fd);
    fd_close(&store->trash_fd);
    for (int kind = 0; kind < ITEM_KINDS; kind++) {
        item_directory_free(store->item_directories[kind]);
        store->item_directories[kind] = NULL;
        fd_close(&store->items_fd[kind]);
    }
    item_directory_free(store->kept_directory);
    item_directory_free(store->root_directory);
    store->kept_directory = store->root_directory = NULL;
    journal_free(store->journal);
    store->journal = NULL;
    fd_close(&store->root_fd);
}
