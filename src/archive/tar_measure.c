// What an archive's entries will take on the disk.
#include "archive/tar_format.h"
#include "base/str.h"

int64_t tar_entry_footprint(const struct tar_entry *entry)
{
    const char *slash = strrchr(entry->path, '/'), *name = slash ? slash + 1 : entry->path;
    if (entry->is_hard_link)
        return footprint_of_name(name);
    const struct tar_extent *extents = (const void *)entry->extents.data;
    mode_t mode = entry->inode.mode;
    int64_t content_bytes = S_ISLNK(mode) ? (int64_t)strlen(entry->link) : 0, end = 0;
    for (size_t i = 0; i < entry->extents.length / sizeof *extents; i++) {
        if (content_bytes < INT64_MAX / 4)
            content_bytes += footprint_of_data(end, extents[i].offset, extents[i].length);
        end = extents[i].length ? extents[i].offset + extents[i].length : end;
    }
    return footprint_of_inode(mode, name, content_bytes, entry->attributes) -
           (S_ISDIR(mode) ? FOOTPRINT_BLOCK : 0);
}

// Counts the directories in this entry's path that were not in the previous path, `last`, and
// updates `last`. If the archive returns to a directory, that is counted again, which only
// overestimates.
static int64_t count_new_directories(const struct tar_entry *entry, struct buf *last)
{
    auto_buf struct buf path = {0};
    buf_printf(&path, S_ISDIR(entry->inode.mode) ? "%s/" : "%s", entry->path);
    int64_t count = 0;
    bool is_shared = true;
    for (size_t i = 0, start = 0; i < path.length; i++) {
        is_shared = is_shared && i < last->length && last->data[i] == path.data[i];
        if (path.data[i] != '/')
            continue;
        count += !is_shared && i > start && !str_after(path.data + start, "./");
        start = i + 1;
    }
    last->length = 0;
    buf_add(last, path.data, path.length);
    return count;
}

int tar_measure(struct source *in, struct footprint *ret, struct err *err)
{
    auto_tar_entry struct tar_entry entry = {0};
    auto_buf struct buf last_path = {0};
    *ret = (struct footprint){0};
    int r;
    while ((r = tar_read_entry(in, &entry, err)) > 0) {
        if (tar_skip_data(in, entry.stored_bytes, err) < 0)
            return err_code(err);
        int64_t directories = count_new_directories(&entry, &last_path);
        ret->bytes += tar_entry_footprint(&entry) + directories * FOOTPRINT_BLOCK;
        ret->inodes += directories + (!entry.is_hard_link && !S_ISDIR(entry.inode.mode));
    }
    return r;
}
