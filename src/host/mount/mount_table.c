#include "host/mount/mount_table.h"

#include <libgen.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "base/str.h"
#include "host/proc_fd.h"

enum { LARGEST_TABLE = 64 << 20 };

char *mount_field_next(char **line, const char *separators)
{
    char *field = strsep(line, separators);
    if (!field)
        return NULL;
    char *out = field;
    for (const char *in = field; *in; out++) {
        if (in[0] == '\\' && strspn(in + 1, "01234567") >= 3) {
            *out = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
            in += 4;
        } else {
            *out = *in++;
        }
    }
    *out = '\0';
    return field;
}

static bool says_read_only(const char *options)
{
    return str_eq(options, "ro") || str_after(options, "ro,");
}

// ID PARENT MAJOR:MINOR ROOT PATH OPTIONS [TAG...] - TYPE SOURCE FILESYSTEM_OPTIONS
static bool parse_line(char *line, struct mount_entry *entry)
{
    enum { ID, PARENT, DEVICE, ROOT, PATH, OPTIONS, FIXED_FIELDS };
    char *fields[FIXED_FIELDS];
    for (int i = 0; i < FIXED_FIELDS; i++)
        if (!(fields[i] = mount_field_next(&line, " ")))
            return false;
    for (const char *tag = ""; tag && !str_eq(tag, "-");)
        tag = mount_field_next(&line, " ");
    entry->type = mount_field_next(&line, " ");
    entry->source = mount_field_next(&line, " ");
    const char *filesystem_options = mount_field_next(&line, " ");

    char *colon;
    unsigned long major_number = strtoul(fields[DEVICE], &colon, 10);
    if (!filesystem_options || *colon != ':')
        return false;
    entry->device = makedev(major_number, strtoul(colon + 1, NULL, 10));
    entry->id = (int)strtol(fields[ID], NULL, 10);
    entry->parent_id = (int)strtol(fields[PARENT], NULL, 10);
    entry->root = fields[ROOT];
    entry->path = fields[PATH];
    entry->options = fields[OPTIONS];
    // Since Linux 6.15, an ext4 that errors have made read-only still says "rw".
    entry->filesystem_read_only =
        says_read_only(filesystem_options) || strstr(filesystem_options, ",emergency_ro");
    entry->mount_read_only = says_read_only(fields[OPTIONS]);
    entry->read_only = entry->mount_read_only || entry->filesystem_read_only;
    return true;
}

int mount_table_parse(struct arena *arena, const char *text, struct mount_table *ret,
                      struct err *err)
{
    size_t lines = 1;
    for (const char *c = text; *c; c++)
        lines += *c == '\n';
    *ret = (struct mount_table){.entries = arena_alloc(arena, lines * sizeof *ret->entries)};

    char *rest = arena_strdup(arena, text);
    for (char *line; (line = strsep(&rest, "\n"));)
        if (*line && !parse_line(line, &ret->entries[ret->count++]))
            return err_set(err, -EBADMSG, "line %zu of the mount table is malformed", ret->count);
    return 0;
}

int mount_table_read(struct arena *arena, struct mount_table *ret, struct err *err)
{
    auto_buf struct buf text = {0};
    int r = file_read(AT_FDCWD, "/proc/self/mountinfo", LARGEST_TABLE, &text, err);
    return r < 0 ? r : mount_table_parse(arena, buf_text(&text), ret, err);
}

static const char *path_join(struct arena *arena, const char *directory, const char *rest)
{
    rest += strspn(rest, "/");
    bool needs_slash = *rest && !str_ends_with(directory, "/");
    return arena_printf(arena, "%s%s%s", directory, needs_slash ? "/" : "", rest);
}

const struct mount_entry *mount_table_at(const struct mount_table *table, const char *path)
{
    auto_arena struct arena arena = {0};
    auto_free char *parent = realpath(dirname(arena_strdup(&arena, path)), NULL);
    if (parent)
        path = path_join(&arena, parent, basename(arena_strdup(&arena, path)));

    // The table is in order of creation, but propagation can tuck a new mount under an old one.
    const struct mount_entry *top = NULL;
    for (size_t i = 0; i < table->count; i++) {
        const struct mount_entry *entry = &table->entries[i];
        if (str_eq(entry->path, path) && !(top && top->parent_id == entry->id))
            top = entry;
    }
    return top;
}

static const struct mount_entry *mount_with_id(const struct mount_table *table, int id)
{
    for (size_t i = 0; i < table->count; i++)
        if (table->entries[i].id == id)
            return &table->entries[i];
    return NULL;
}

const struct mount_entry *mount_table_holding(const struct mount_table *table, int fd)
{
    return mount_with_id(table, proc_fd_mount_id(fd));
}

// *ret_id is that of the mount which the path leads into, or -1 if it leads nowhere.
static int find_mount_id(const char *path, int *ret_id, struct err *err)
{
    auto_close int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    *ret_id = -1;
    if (fd < 0)
        return errno == ENOENT || errno == ENOTDIR ? 0 : err_sys(err, "look at %s", path);
    int id = proc_fd_mount_id(fd);
    if (id < 0)
        return err_set(err, id, "look at %s: %s", path, strerror(-id));
    *ret_id = id;
    return 0;
}

int mount_table_visible_at(const struct mount_table *table, const char *path,
                           const struct mount_entry **ret, struct err *err)
{
    const struct mount_entry *listed = mount_table_at(table, path);
    int id = -1, r = listed ? find_mount_id(path, &id, err) : 0;
    const struct mount_entry *reached = mount_with_id(table, id);
    *ret = listed && reached && str_eq(reached->path, listed->path) ? reached : NULL;
    return r;
}

int mounts_skip_covered(const struct mount_entry ***mounts, bool skip_read_only, struct err *err)
{
    for (; **mounts; (*mounts)++) {
        const struct mount_entry *mount = **mounts;
        int id;
        if (skip_read_only && mount->read_only)
            continue;
        if (find_mount_id(mount->path, &id, err) < 0)
            return err_code(err);
        if (id == mount->id)
            break;
    }
    return 0;
}

const char *mount_entry_inner_path(struct arena *arena, const struct mount_entry *mount,
                                   const char *path)
{
    return path_join(arena, mount->root, path + strlen(mount->path));
}

static const struct mount_entry **mounts_within(const struct mount_table *table, dev_t device,
                                                const char *root, struct arena *arena)
{
    const struct mount_entry **found = arena_alloc(arena, (table->count + 1) * sizeof *found);
    for (size_t i = 0, count = 0; i < table->count; i++)
        if (table->entries[i].device == device && path_is_within(table->entries[i].root, root))
            found[count++] = &table->entries[i];
    return found;
}

int mount_table_binds_of(const struct mount_table *table, int fd, struct arena *arena,
                         const struct mount_entry ***ret, struct err *err)
{
    const char *path = proc_fd_path(arena, fd);
    if (!path)
        return err_sys(err, "find the path of an open file");
    int id = proc_fd_mount_id(fd);
    if (id < 0)
        return err_set(err, id, "find the mount of %s: %s", path, strerror(-id));
    const struct mount_entry *holder = mount_with_id(table, id);
    if (!holder || !path_is_within(path, holder->path))
        return err_set(err, -ESTALE, "the filesystem that holds %s is no longer mounted", path);
    *ret = mounts_within(table, holder->device, mount_entry_inner_path(arena, holder, path), arena);
    return 0;
}

const struct mount_entry **mount_table_on_device(const struct mount_table *table, dev_t device,
                                                 struct arena *arena)
{
    return mounts_within(table, device, "/", arena);
}

bool path_is_within(const char *path, const char *directory)
{
    const char *rest = str_after(path, directory);
    return rest && (!*rest || *rest == '/' || str_ends_with(directory, "/"));
}

const struct mount_entry *mount_table_above(const struct mount_table *table, const char *path)
{
    const struct mount_entry *above = NULL;
    for (const struct mount_entry *each = table->entries; each < table->entries + table->count;
         each++)
        if (path_is_within(path, each->path) &&
            (!above || strlen(each->path) >= strlen(above->path)) &&
            !(above && above->parent_id == each->id))
            above = each;
    return above;
}
