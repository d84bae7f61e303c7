#include "backup/contents.h"

#include "backup/volume_source.h"
#include "base/str.h"
#include "codec/json_cursor.h"
#include "restic/blob_reader.h"

enum { DESCRIPTION_FORMAT = 1 };

// A tree's root has no node, so it gets what a new volume has.
static void start_at_root(struct tree_reader *reader, const struct backup *backup)
{
    tree_reader_free(reader);
    reader->node = (struct tree_node){.inode = {.mode = S_IFDIR | 0777,
                                                .modified.tv_nsec = UTIME_NOW,
                                                .accessed.tv_nsec = UTIME_NOW},
                                      .subtree = backup->tree};
}

static int descend(struct tree_reader *reader, const char *name, struct err *err)
{
    if (!S_ISDIR(reader->node.inode.mode))
        return err_set(err, -ENOENT, "the backup has no directory before \"%.200s\"", name);
    return tree_reader_enter(reader, &reader->node.subtree, err) < 0
               ? err_code(err)
               : tree_reader_find(reader, name, err);
}

int contents_find_path(struct tree_reader *reader, const char *path, struct err *err)
{
    auto_free char *copy = xstrdup(path);
    for (char *rest = copy, *name; (name = strsep(&rest, "/"));)
        if (*name && !str_eq(name, ".") && descend(reader, name, err) < 0)
            return err_code(err);
    return 0;
}

// 1 if the tree holds nothing but the way to a directory at this path.
static int leads_only_to(struct tree_reader *reader, const char *path, struct err *err)
{
    auto_free char *copy = xstrdup(path);
    for (char *rest = copy, *name; (name = strsep(&rest, "/"));) {
        int r = tree_reader_enter(reader, &reader->node.subtree, err);
        if (r < 0 || (r = tree_reader_next(reader, err)) <= 0)
            return r;
        if (!str_eq(reader->node.name, name) || !S_ISDIR(reader->node.inode.mode))
            return 0;
        if ((r = tree_reader_next(reader, err)) != 0)
            return r < 0 ? r : 0;
    }
    return 1;
}

// restic stores the path as it was given: whole, or from the working directory on. VolSync always
// gives ".".
int contents_find_root(struct tree_reader *reader, const struct backup *backup, struct err *err)
{
    start_at_root(reader, backup);
    if (backup->claim) {
        int r = contents_find_path(reader, backup->claim, err);
        return r < 0 || S_ISDIR(reader->node.inode.mode)
                   ? r
                   : err_set(err, -EBADMSG, "the backup has no directory for its claim");
    }
    for (const char *slash = str_eq(backup->store, "volsync") ? NULL : strchr(backup->path, '/');
         slash; slash = strchr(slash + 1, '/')) {
        int r = leads_only_to(reader, slash + 1, err);
        if (r != 0)
            return r < 0 ? r : 0;
        start_at_root(reader, backup);
    }
    return 0;
}

int contents_read_description(struct repository *repository, const struct backup *backup,
                              struct arena *arena, struct json **ret, struct err *err)
{
    *ret = NULL;
    if (!backup->claim)
        return 0;
    auto_tree_reader struct tree_reader reader = {.repository = repository};
    auto_spool struct spool text = {0};
    const char *slash = backup->claim + strcspn(backup->claim, "/");
    char name[NAME_MAX + 1];
    struct digest id;
    description_name(slash + 1, name);
    start_at_root(&reader, backup);
    if (descend(&reader, arena_strndup(arena, backup->claim, (size_t)(slash - backup->claim)),
                err) < 0 ||
        descend(&reader, name, err) < 0)
        return err_code(err);
    if (node_next_blob(&reader.node.content, &id) > 0 &&
        blob_load(repository, BLOB_DATA, &id, &text, err) < 0)
        return err_code(err);
    struct span cursor = spool_from(&text, 0);
    if (json_cursor_object(&cursor, NULL, arena, ret, NULL) < 0)
        return err_set(err, -EBADMSG, "the backup's description of its claim is malformed");
    if (json_get_int(*ret, "orlop", 0) != DESCRIPTION_FORMAT)
        return err_set(err, -EPROTONOSUPPORT, "a newer Orlop made this backup; upgrade Orlop");
    return 0;
}
