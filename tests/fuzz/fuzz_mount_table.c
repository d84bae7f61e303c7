// The input is read as a table. Then it is a path, which tenants choose (a subPath): escaped as the
// kernel does it, it comes back whole, and forges neither a field nor a line.
#include <sys/sysmacros.h>

#include "fuzz.h"
#include "host/mount/mount_table.h"

const char *const fuzz_words[] = {"\\040",     "\\012", "\\134", "\\000",     "\\777", " - ",
                                  "shared:1 ", "ro,",   "8:1",   "//deleted", "\n",    NULL};

void fuzz_seeds(struct arena *arena)
{
    FUZZ_SEED("20 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n"
              "21 20 8:1 /a\\040b /pods/x ro,nosuid master:1 shared:2 - ext4 /dev/sda1 rw\n");
    FUZZ_SEED("22 20 0:30 / /tmp rw - tmpfs  ro,size=4k");
}

static void check_as_path(struct arena *arena, const char *path)
{
    auto_buf struct buf escaped = {0};
    for (const char *c = path; *c; c++)
        buf_printf(&escaped, strchr(" \t\n\\", *c) ? "\\%03o" : "%c", *c);
    const char *text =
        arena_printf(arena, "5 4 8:1 %1$s %1$s rw shared:1 - ext4 %1$s rw\n", escaped.data);
    struct mount_table table;
    CHECK(mount_table_parse(arena, text, &table, &(struct err){0}) == 0 && table.count == 1);
    const struct mount_entry *entry = table.entries;
    CHECK(str_eq(entry->root, path) && str_eq(entry->path, path) && str_eq(entry->source, path));
    CHECK(str_eq(entry->type, "ext4") && !entry->read_only);
    CHECK(mount_table_on_device(&table, makedev(8, 1), arena)[0] == entry);
    CHECK(path_is_within(arena_printf(arena, "%s/below", path), path));
    CHECK(str_ends_with(path, "/") || !path_is_within(arena_printf(arena, "%sx", path), path));
}

bool fuzz_one(struct arena *arena, const char *bytes, size_t size)
{
    auto_free char *text = strndup(bytes, size);
    check_as_path(arena, arena_printf(arena, "/%s", text));

    struct mount_table table;
    struct err err = {0};
    int r = mount_table_parse(arena, text, &table, &err);
    if (r < 0) {
        CHECK(fuzz_is_explained(r, &err));
        return false;
    }
    for (const struct mount_entry *entry = table.entries; entry < table.entries + table.count;
         entry++)
        CHECK(entry->root && entry->path && entry->type && entry->source);
    return true;
}
