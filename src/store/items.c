// Reading, changing, adding and removing the store's items.
#include <linux/fs.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/random.h"
#include "store/record_file.h"
#include "store/store.h"
#include "store/trash.h"

int store_flush(const struct store *store, enum item_kind kind, struct err *err)
{
    return dir_flush(store->items_fd[kind], err);
}

int store_read(const struct store *store, enum item_kind kind, const char *id, struct arena *arena,
               struct record *ret, struct err *err)
{
    auto_close int item_fd = dir_open(store->items_fd[kind], id, err);
    int r = item_fd < 0 ? item_fd : record_read(item_fd, arena, ret, err);
    ret->kind = kind;
    ret->id = id;
    return r;
}

// The item is known, so -ENOENT would tell callers the wrong thing.
static int damaged_if_missing(const struct record *record, struct err *err)
{
    if (err->code == -ENOENT || err->code == -ENOTDIR || err->code == -ELOOP)
        err->code = -EUCLEAN;
    return err_wrap(err, "%s/%s", store_folder_name(record->kind), record->id);
}

int store_open_data(const struct store *store, const struct record *record, int access,
                    struct err *err)
{
    auto_free char *path = xprintf("%s/" ITEM_DATA, record->id);
    int fd = openat(store->items_fd[record->kind], path,
                    access | O_NOFOLLOW | O_CLOEXEC |
                        (record->type == VOLUME_DIRECTORY ? O_DIRECTORY : 0));
    if (fd >= 0)
        return fd;
    err_format_errno(err, "open " ITEM_DATA);
    return damaged_if_missing(record, err);
}

int store_update(const struct store *store, const struct record *record, struct err *err)
{
    auto_close int item_fd = dir_open(store->items_fd[record->kind], record->id, err);
    int r = item_fd < 0 ? item_fd : record_replace(item_fd, record, err);
    // A pod has to be able to start on a full disk, if only to delete files.
    if (item_fd >= 0 && ballast_make_room(store, r))
        r = record_replace(item_fd, record, err);
    return r < 0 ? damaged_if_missing(record, err) : 0;
}

int store_flush_record(const struct store *store, const struct record *record, struct err *err)
{
    auto_close int item_fd = dir_open(store->items_fd[record->kind], record->id, err);
    return item_fd < 0 ? damaged_if_missing(record, err) : dir_flush(item_fd, err);
}

int draft_begin(const struct store *store, struct draft *ret, struct err *err)
{
    ret->fd = -1;
    random_hex(ret->name, STORE_ID_DIGITS);
    if (mkdirat(store->incoming_fd, ret->name, 0700) < 0)
        return err_sys(err, "make a folder in incoming");
    ret->fd = dir_open(store->incoming_fd, ret->name, err);
    return ret->fd < 0 ? ret->fd : 0;
}

int draft_commit(const struct store *store, const struct draft *draft, const struct record *record,
                 bool *ret_placed, struct err *err)
{
    int items_fd = store->items_fd[record->kind];
    *ret_placed = false;
    int r = record_write_new(draft->fd, record, err);
    if (r == 0)
        r = dir_flush(draft->fd, err);
    if (r < 0)
        return r;
    // An item's folder is never empty, so this cannot replace one.
    if (renameat(store->incoming_fd, draft->name, items_fd, record->id) < 0)
        return err_sys(err, "move %s into %s", record->id, store_folder_name(record->kind));

    r = store_flush(store, record->kind, err);
    struct err ignored;
    *ret_placed = r == 0 || trash_put(store, items_fd, record->id, &ignored) < 0;
    return r;
}

int draft_exchange(const struct store *store, const struct draft *draft,
                   const struct record *record, bool *ret_placed, struct err *err)
{
    int items_fd = store->items_fd[record->kind];
    auto_arena struct arena arena = {0};
    struct json *document;
    *ret_placed = false;
    if (document_read(items_fd, arena_printf(&arena, "%s/" RECORD_FILE, record->id), &arena,
                      &document, err) < 0)
        return damaged_if_missing(record, err);
    record_encode(&arena, record, document);
    if (document_replace(draft->fd, RECORD_FILE, document, err) < 0)
        return err_code(err);
    if (syscall(SYS_renameat2, store->incoming_fd, draft->name, items_fd, record->id,
                RENAME_EXCHANGE) < 0)
        return err_sys(err, "exchange %s/%s", store_folder_name(record->kind), record->id);
    *ret_placed = true;
    return store_flush(store, record->kind, err);
}

void draft_end(const struct store *store, struct draft *draft)
{
    // A committed draft is no longer there, and one that cannot move goes at the next start.
    struct err ignored;
    fd_close(&draft->fd);
    if (faccessat(store->incoming_fd, draft->name, F_OK, 0) == 0)
        trash_put(store, store->incoming_fd, draft->name, &ignored);
}

int store_remove(const struct store *store, enum item_kind kind, const char *id, bool *ret_gone,
                 struct err *err)
{
    int r = trash_put(store, store->items_fd[kind], id, err);
    *ret_gone = r == 0 || r == -ENOENT;
    return *ret_gone ? store_flush(store, kind, err) : r;
}
