#include "store/arriving.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/random.h"
#include "base/str.h"
#include "store/trash.h"

static const char *const kind_names[] = {[ARRIVAL_OF_VOLUME] = "volume_",
                                         [ARRIVAL_OF_SNAPSHOT] = "snapshot_",
                                         [ARRIVAL_OF_GROUP_MEMBER] = "member_"};

const char *arrival_path(struct arena *arena, enum arrival_kind kind, const char *id)
{
    return str_join(arena, ARRIVING_DIRECTORY "/", kind_names[kind], id, NULL);
}

const char *arrival_name_parse(const char *name, enum arrival_kind *ret_kind)
{
    for (*ret_kind = 0; *ret_kind < ARRAY_LEN(kind_names); ++*ret_kind)
        if (str_after(name, kind_names[*ret_kind]))
            return str_or(str_after(name, kind_names[*ret_kind]), NULL);
    return NULL;
}

int arrival_put(const struct store *store, struct draft *draft, const char *path, struct err *err)
{
    if (mkdirat(store->root_fd, ARRIVING_DIRECTORY, 0700) < 0 && errno != EEXIST)
        return err_sys(err, "make directory " ARRIVING_DIRECTORY);
    if (renameat(store->incoming_fd, draft->name, store->root_fd, path) < 0)
        return err_sys(err, "move a copy to %s", path);
    draft->in_incoming = false;
    return 0;
}

static int flush_directory(const struct store *store, struct err *err)
{
    auto_close int fd = dir_open(store->root_fd, ARRIVING_DIRECTORY, err);
    return fd < 0 ? fd : dir_flush(fd, err);
}

int arrivals_flush(const struct store *store, struct err *err)
{
    return dir_flush(store->root_fd, err) < 0 ? err_code(err) : flush_directory(store, err);
}

// What is in the trash may be half removed, so it goes there only once it cannot come back.
int arrival_drop(const struct store *store, const char *path, struct err *err)
{
    char name[STORE_ID_DIGITS + 1];
    random_hex(name, STORE_ID_DIGITS);
    int moved = renameat(store->root_fd, path, store->incoming_fd, name);
    if (moved < 0 && reserve_file_give_up(store, -errno))
        moved = renameat(store->root_fd, path, store->incoming_fd, name);
    if (moved < 0 && errno != ENOENT)
        return err_sys(err, "drop %s", path);
    int r = flush_directory(store, err);
    if (r == 0 && moved == 0)
        trash_put(store, store->incoming_fd, name, &(struct err){0});
    return r == -ENOENT ? 0 : r;
}
