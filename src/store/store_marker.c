#include "store/store_marker.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/str.h"
#include "host/mount/filesystem.h"
#include "store/ids.h"
#include "store/record_file.h"

// One file for each path, however many slashes it was written with.
static const char *store_marker_name(struct arena *arena, const char *store_path)
{
    auto_buf struct buf path = {0};
    for (const char *c = store_path; *c; c++)
        if (*c != '/' || (c[1] && c[1] != '/'))
            buf_add_char(&path, *c);
    return arena_printf(arena, "store-%.16s.json", hash_in_hex(arena, buf_text(&path)));
}

static const char *store_marker_path(struct arena *arena, const char *marker_dir,
                                     const char *store_path)
{
    return arena_printf(arena, "%s/%s", marker_dir, store_marker_name(arena, store_path));
}

// NULL if there is no store marker. One that cannot be read still shows that there was a store.
static const char *marked_id(struct arena *arena, const char *path)
{
    struct json *document;
    struct err err;
    int r = document_read(AT_FDCWD, path, arena, &document, &err);
    if (r == -ENOENT || r == -ENOTDIR)
        return NULL;
    return str_or(r == 0 ? json_get_string(document, "id") : NULL, "(unknown id)");
}

static int refuse_empty_store(const char *known_id, const char *markers, struct err *err)
{
    return err_set(err, -ENOMEDIUM,
                   "store %s was here and is gone; mount the data disk, or delete %s to start an "
                   "empty store",
                   known_id, markers);
}

int store_marker_check(const char *marker_dir, const char *store_path, const char *found_id,
                       struct err *err)
{
    auto_arena struct arena arena = {0};
    const char *path = store_marker_path(&arena, marker_dir, store_path);
    const char *known_id = marked_id(&arena, path);
    if (found_id && str_eq(found_id, known_id))
        return 0;
    const char *missing = fstab_missing_mount(&arena, store_path);
    if (missing)
        return err_set(err, -ENOMEDIUM,
                       "/etc/fstab lists %s, which is not mounted; mount the data disk", missing);
    return !found_id && known_id ? refuse_empty_store(known_id, path, err) : 0;
}

static bool lacks(struct arena *arena, const char *store_path, const char *name)
{
    return access(arena_printf(arena, "%s/%s", store_path, name), F_OK) < 0 && errno == ENOENT;
}

int store_markers_check(const char *const *marker_dirs, const char *store_path, struct err *err)
{
    auto_arena struct arena arena = {0};
    // Opening the store has better words for a lost store.json, and for a disk in /etc/fstab.
    if (!lacks(&arena, store_path, "store.json") || !lacks(&arena, store_path, "volumes") ||
        fstab_missing_mount(&arena, store_path))
        return 0;
    auto_buf struct buf markers = {0};
    const char *known_id = NULL;
    for (; *marker_dirs; marker_dirs++) {
        const char *path = store_marker_path(&arena, *marker_dirs, store_path);
        const char *id = marked_id(&arena, path);
        if (id)
            buf_printf(&markers, "%s%s", known_id ? " and " : "", path);
        known_id = str_or(known_id, id);
    }
    return known_id ? refuse_empty_store(known_id, buf_text(&markers), err) : 0;
}

int store_marker_note(const char *marker_dir, const char *store_path, const char *id,
                      struct err *err)
{
    auto_arena struct arena arena = {0};
    if (str_eq(marked_id(&arena, store_marker_path(&arena, marker_dir, store_path)), id))
        return 0;
    int r = dir_make_all(marker_dir, 0755, err);
    if (r < 0)
        return r;
    auto_close int dir_fd = open(marker_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir_fd < 0)
        return err_sys(err, "open directory %s", marker_dir);
    return document_replace(dir_fd, store_marker_name(&arena, store_path),
                            json_build(&arena, "{path: %s, id: %s}", store_path, id), err);
}
