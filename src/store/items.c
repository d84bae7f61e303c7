// Reading, changing, adding and removing the store's items.
#include <linux/fs.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/random.h"
#include "store/item_directory.h"
#include "store/record_file.h"
#include "store/store.h"
#include "store/trash.h"

int store_flush(const struct store *store, enum item_kind kind, struct err *err)
{
    return item_directory_flush(store->item_directories[kind], err);
}

int store_flush_all(const struct store *store, struct err *err)
{
    for (int kind = 0; kind < ITEM_KINDS; kind++)
        if (store_flush(store, kind, err) < 0)
            return err_code(err);
    return item_directory_flush(store->kept_directory, err);
}

int store_read(const struct store *store, enum item_kind kind, const char *id, struct arena *arena,
               struct record *ret, struct err *err)
{
    auto_close int item_fd = dir_open(store->items_fd[kind], id, err);
    int r = item_fd < 0 ? item_fd : record_read(item_fd, store->find_type, arena, ret, err);
    ret->kind = kind;
    ret->id = id;
    return r;
}

// The item is known, so -ENOENT would tell callers the wrong thing.
static int damaged_if_missing(const struct record *record, struct err *err)
{
    if (err->code == -ENOENT || err->code == -ENOTDIR || err->code == -ELOOP)
        err->code = -EUCLEAN;
    return err_wrap(err, "%s/%s", store_directory_name(record->kind), record->id);
}

int store_open_data(const struct store *store, const struct record *record, int access,
                    struct err *err)
{
    auto_free char *path = xprintf("%s/" ITEM_DATA, record->id);
    int fd = openat(store->items_fd[record->kind], path,
                    access | O_NOFOLLOW | O_CLOEXEC | (record->type->is_file ? 0 : O_DIRECTORY));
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
    if (item_fd >= 0 && reserve_file_give_up(store, r))
        r = record_replace(item_fd, record, err);
    return r < 0 ? damaged_if_missing(record, err) : 0;
}

int store_flush_record(const struct store *store, const struct record *record, struct err *err)
{
    auto_close int item_fd = dir_open(store->items_fd[record->kind], record->id, err);
    return item_fd < 0 ? damaged_if_missing(record, err) : dir_flush(item_fd, err);
}

int store_pin(const struct store *store, const struct record *record, struct err *err)
{
    auto_close int item_fd = dir_open(store->items_fd[record->kind], record->id, err);
    if (item_fd < 0)
        return damaged_if_missing(record, err);
    return flock(item_fd, LOCK_SH) < 0 ? err_sys(err, "lock its directory") : fd_take(&item_fd);
}

void store_unpin(int *pin_fd)
{
    // Closing is not enough while a child process has a copy of the descriptor.
    if (*pin_fd >= 0)
        flock(*pin_fd, LOCK_UN);
    fd_close(pin_fd);
}

bool store_is_pinned(const struct store *store, const struct record *record)
{
    struct err ignored;
    auto_close int item_fd = dir_open(store->items_fd[record->kind], record->id, &ignored);
    return item_fd >= 0 && trash_must_spare(item_fd);
}

int draft_begin(const struct store *store, struct draft *ret, struct err *err)
{
    *ret = (struct draft){.fd = -1};
    random_hex(ret->name, STORE_ID_DIGITS);
    if (mkdirat(store->incoming_fd, ret->name, 0700) < 0)
        return err_sys(err, "make a directory in incoming");
    ret->in_incoming = true;
    ret->fd = dir_open(store->incoming_fd, ret->name, err);
    return ret->fd < 0 ? ret->fd : 0;
}

// Nothing is flushed until all is written. A journal then commits the lot with the first flush, and
// the others find nothing left to wait for.
int draft_seal(const struct draft *draft, const struct record *record,
               const struct store *replaced_in, struct err *err)
{
    auto_arena struct arena arena = {0};
    struct json *document = json_new(&arena, JSON_OBJECT);
    if (replaced_in && document_read(replaced_in->items_fd[record->kind],
                                     arena_printf(&arena, "%s/" RECORD_FILE, record->id), &arena,
                                     &document, err) < 0)
        return damaged_if_missing(record, err);
    record_encode(&arena, record, document);
    int r = document_write_new(draft->fd, RECORD_FILE, document, err);
    if (r == 0 && record->kind == ITEM_VOLUME && !record->type->is_file) {
        auto_close int data_fd = dir_open(draft->fd, ITEM_DATA, err);
        r = data_fd < 0 ? data_fd : dir_flush(data_fd, err);
    }
    return r < 0 ? r : dir_flush(draft->fd, err);
}

static int move_to_trash(const struct store *store, enum item_kind kind, const char *id,
                         struct err *err)
{
    item_directory_begin_change(store->item_directories[kind]);
    int r = trash_put(store, store->items_fd[kind], id, err);
    item_directory_end_change(store->item_directories[kind]);
    return r;
}

int draft_commit(const struct store *store, struct draft *draft, const struct record *record,
                 bool *ret_placed, struct err *err)
{
    enum item_kind kind = record->kind;
    *ret_placed = false;
    if (draft_seal(draft, record, NULL, err) < 0)
        return err_code(err);
    // An item's directory is never empty, so this cannot replace one.
    item_directory_begin_change(store->item_directories[kind]);
    int r = renameat(store->incoming_fd, draft->name, store->items_fd[kind], record->id);
    item_directory_end_change(store->item_directories[kind]);
    if (r < 0)
        return err_sys(err, "move %s into %s", record->id, store_directory_name(kind));
    draft->in_incoming = false;

    r = store_flush(store, kind, err);
    struct err ignored;
    *ret_placed = r == 0 || move_to_trash(store, kind, record->id, &ignored) < 0;
    return r;
}

void draft_end(const struct store *store, struct draft *draft)
{
    // One that cannot move goes at the next start.
    struct err ignored;
    fd_close(&draft->fd);
    if (draft->in_incoming)
        trash_put(store, store->incoming_fd, draft->name, &ignored);
}

int store_remove(const struct store *store, enum item_kind kind, const char *id, bool *ret_gone,
                 struct err *err)
{
    int r = move_to_trash(store, kind, id, err);
    *ret_gone = r == 0 || r == -ENOENT;
    return *ret_gone ? store_flush(store, kind, err) : r;
}
