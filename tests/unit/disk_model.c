#include "disk_model.h"

#include "seeded.h"
#include "unit.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/str.h"
#include "tree/remove.h"

enum { MOST_CHANGES = 1024, MOST_WRITES = 8, LONGEST_PATH = 160 };

struct extent {
    off_t offset, length; // the bytes follow
};

// Each slot uses the members of its kind. NULL is an absent name.
struct value {
    struct node *child;
    mode_t mode;
    off_t size;
    const char *extents;
    size_t extents_length;
    uint64_t digest;
};

// A name in a folder, or a node's mode and size, or its bytes.
struct slot {
    struct node *node;
    const char *name;
    const struct value *first, *now, *after_cut;
    struct change *last_change;
    unsigned seen_in_look;
    struct slot *next_name;
};

struct node {
    dev_t device;
    ino_t inode;
    unsigned filesystem;
    struct slot status, bytes, *names; // sorted
    const char *path_in_state;
    struct node *next;
};

struct change {
    struct {
        struct slot *slot;
        const struct value *value;
        struct change *earlier;
    } writes[MOST_WRITES];
    size_t count;
    unsigned look;
    bool safe, kept;
};

static struct {
    struct arena arena;
    struct node *nodes, *root;
    struct change changes[MOST_CHANGES], *renaming;
    size_t count;
    unsigned look, filesystem_count;
} model;

// Each entry is followed by its extents.
struct disk_state {
    size_t length;
    char entries[];
};

struct state_entry {
    char path[LONGEST_PATH], same_as[LONGEST_PATH];
    mode_t mode;
    off_t size;
    size_t extents_length;
};

static uint64_t mix(uint64_t digest, uint64_t more)
{
    digest ^= more;
    return seeded_next(&digest);
}

static const struct value *keep_value(struct value value)
{
    return memcpy(arena_alloc(&model.arena, sizeof value), &value, sizeof value);
}

static unsigned filesystem_of(const struct change *change)
{
    return change->writes->slot->node->filesystem;
}

static bool is_mount_point(const char *name)
{
    return str_after(name, "disk-");
}

static void note(struct slot *slot, const struct value *value)
{
    struct change *change = slot->name ? model.renaming : NULL;
    if (!change || change->count == MOST_WRITES ||
        filesystem_of(change) != slot->node->filesystem) {
        assert_true(model.count < MOST_CHANGES);
        change = &model.changes[model.count++];
        *change = (struct change){.look = model.look};
    }
    if (slot->name)
        model.renaming = change;
    change->writes[change->count].slot = slot;
    change->writes[change->count].value = slot->now = value;
    change->writes[change->count++].earlier = slot->last_change;
    slot->last_change = change;
}

static struct node *find_node(const struct stat *status)
{
    for (struct node *node = model.nodes; node; node = node->next)
        if (node->inode == status->st_ino && node->device == status->st_dev)
            return node;
    return NULL;
}

static struct node *node_for(const struct node *parent, const char *name, const struct stat *status)
{
    struct node *node = find_node(status);
    if (node)
        return node;
    node = arena_alloc(&model.arena, sizeof *node);
    unsigned filesystem =
        !parent || is_mount_point(name) ? model.filesystem_count++ : parent->filesystem;
    const struct value *blank = keep_value((struct value){.mode = status->st_mode, .extents = ""});
    struct slot slot = {.node = node, .first = blank, .now = blank};
    *node =
        (struct node){status->st_dev, status->st_ino, filesystem, slot, slot, .next = model.nodes};
    return model.nodes = node;
}

static struct slot *slot_for(struct node *folder, const char *name)
{
    struct slot **place = &folder->names;
    while (*place && strcmp((*place)->name, name) < 0)
        place = &(*place)->next_name;
    if (*place && strcmp((*place)->name, name) == 0)
        return *place;
    struct slot *slot = arena_alloc(&model.arena, sizeof *slot);
    *slot = (struct slot){folder, arena_strdup(&model.arena, name), .next_name = *place};
    return *place = slot;
}

// The times and the free space in records and rosters differ from run to run and decide nothing.
static uint64_t digest_bytes(const char *bytes, size_t length)
{
    static const char *const keys[] = {"createdNs", "sequence", "availableBytes", "returnedMs"};
    auto_free char *copy = memcpy(xzalloc(length + 1), bytes, length);
    for (size_t i = 0; i < ARRAY_LEN(keys); i++) {
        char *member = memmem(copy, length, keys[i], strlen(keys[i]));
        if (member)
            memset(member, ' ', strcspn(member, ",\n"));
    }
    uint64_t digest = 0;
    for (size_t i = 0; i < length; i++)
        digest = digest * 1099511628211U + (unsigned char)copy[i] + 1;
    return digest;
}

static void look_at_bytes(struct node *node, int folder_fd, const char *name)
{
    auto_close int fd = openat(folder_fd, name, O_RDONLY);
    auto_buf struct buf found = {0};
    for (off_t start, end = 0; (start = lseek(fd, end, SEEK_DATA)) >= 0;) {
        end = lseek(fd, start, SEEK_HOLE);
        buf_add(&found, &(struct extent){start, end - start}, sizeof(struct extent));
        assert_int_equal(pread(fd, buf_reserve(&found, end - start), end - start, start),
                         end - start);
        buf_commit(&found, end - start);
    }
    const struct value *known = node->bytes.now;
    if (found.length == known->extents_length &&
        memcmp(buf_text(&found), known->extents, found.length) == 0)
        return;
    char *copy =
        memcpy(arena_alloc(&model.arena, found.length + 1), buf_text(&found), found.length);
    note(&node->bytes, keep_value((struct value){.extents = copy,
                                                 .extents_length = found.length,
                                                 .digest = digest_bytes(copy, found.length)}));
}

// NOLINTNEXTLINE(misc-no-recursion)
static struct node *look_at(const struct node *parent, int folder_fd, const char *name)
{
    struct stat status;
    assert_int_equal(fstatat(folder_fd, name, &status, AT_SYMLINK_NOFOLLOW), 0);
    assert_true(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode));
    struct node *node = node_for(parent, name, &status);
    off_t size = S_ISREG(status.st_mode) ? status.st_size : 0;
    if (node->status.now->mode != status.st_mode || node->status.now->size != size)
        note(&node->status, keep_value((struct value){.mode = status.st_mode, .size = size}));
    if (S_ISREG(status.st_mode)) {
        look_at_bytes(node, folder_fd, name);
        return node;
    }

    auto_close int fd = openat(folder_fd, name, O_RDONLY | O_DIRECTORY);
    _Alignas(struct dirent64) char listing[2048];
    ssize_t length = 0;
    for (ssize_t got; (got = getdents64(fd, listing + length, sizeof listing - length));
         length += got)
        assert_true(got > 0);
    for (struct dirent64 *entry = (void *)listing; (char *)entry < listing + length;
         entry = (void *)((char *)entry + entry->d_reclen)) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        struct slot *slot = slot_for(node, entry->d_name);
        struct node *child = look_at(node, fd, entry->d_name);
        slot->seen_in_look = model.look;
        if (!slot->now || slot->now->child != child)
            note(slot, keep_value((struct value){.child = child}));
    }
    for (struct slot *slot = node->names; slot; slot = slot->next_name)
        if (slot->now && slot->seen_in_look != model.look)
            note(slot, NULL);
    return node;
}

bool disk_model_look(void)
{
    size_t before = model.count;
    model.look++;
    model.renaming = NULL;
    model.root = look_at(NULL, AT_FDCWD, ".");
    return model.count > before;
}

static void keep_what_came_before(void)
{
    for (struct change *change = model.changes + model.count; change-- > model.changes;)
        for (size_t i = 0; change->kept && i < change->count; i++)
            if (change->writes[i].earlier)
                change->writes[i].earlier->kept = true;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CHANGE_FOREACH(each)                                                                       \
    for (struct change *each = model.changes; each < model.changes + model.count; each++)
// NOLINTEND(bugprone-macro-parentheses)

void disk_model_flush(const struct stat *file)
{
    const struct node *node = find_node(file);
    CHANGE_FOREACH (change) {
        change->kept = change->safe;
        for (size_t i = 0; i < change->count; i++)
            change->kept |= change->writes[i].slot->node == node;
    }
    keep_what_came_before();
    CHANGE_FOREACH (change)
        change->safe = change->kept;
}

void disk_model_flush_filesystem(const struct stat *file)
{
    const struct node *node = find_node(file);
    assert_non_null(node);
    CHANGE_FOREACH (change)
        change->safe |= filesystem_of(change) == node->filesystem;
}

void disk_model_start(void)
{
    arena_free(&model.arena);
    model.nodes = NULL;
    model.count = model.filesystem_count = 0;
    disk_model_look();
    CHANGE_FOREACH (change)
        change->safe = true;
}

static bool has_moves_to_finish(const struct node *directory)
{
    for (const struct slot *slot = directory->names; slot; slot = slot->next_name)
        if (slot->after_cut && str_eq(slot->name, "moves.json"))
            return true;
    return false;
}

// NOLINTNEXTLINE(misc-no-recursion)
static uint64_t digest_after_cut(const struct node *node, bool is_read, bool counts_waste)
{
    const struct value *status = node->status.after_cut;
    uint64_t digest = mix(0, status->mode & S_IFMT);
    if (is_read)
        digest = mix(mix(mix(digest, status->mode), status->size), node->bytes.after_cut->digest);
    for (const struct slot *slot = node->names; slot; slot = slot->next_name) {
        if (!slot->after_cut)
            continue;
        bool is_waste =
            str_eq(slot->name, "trash") ||
            (str_eq(slot->name, "incoming") && !has_moves_to_finish(slot->after_cut->child));
        if (is_waste && !counts_waste)
            continue;
        digest = mix(mix(digest, is_read ? str_hash(slot->name) : 1),
                     digest_after_cut(slot->after_cut->child, is_read && !is_waste, counts_waste));
    }
    return digest;
}

uint64_t disk_model_digest_without_waste(void)
{
    return digest_after_cut(model.root, true, false);
}

static void cut(void (*found)(uint64_t digest))
{
    keep_what_came_before();
    for (struct node *node = model.nodes; node; node = node->next) {
        node->status.after_cut = node->status.first;
        node->bytes.after_cut = node->bytes.first;
        for (struct slot *slot = node->names; slot; slot = slot->next_name)
            slot->after_cut = NULL;
    }
    CHANGE_FOREACH (change)
        for (size_t i = 0; (change->safe || change->kept) && i < change->count; i++)
            change->writes[i].slot->after_cut = change->writes[i].value;
    found(digest_after_cut(model.root, true, true));
}

static void keep_all_but(const struct change *lost)
{
    CHANGE_FOREACH (change) {
        change->kept = change != lost;
        for (size_t i = 0; i < change->count; i++)
            change->kept &= !change->writes[i].earlier || change->writes[i].earlier->kept;
    }
}

void disk_model_cut(struct disk_losses losses, void (*found)(uint64_t digest))
{
    CHANGE_FOREACH (change)
        change->kept = false;
    cut(found);
    CHANGE_FOREACH (change)
        change->kept = change->look == model.changes[model.count - 1].look;
    cut(found);
    keep_all_but(NULL);
    cut(found);
    for (unsigned lost = 0; model.filesystem_count > 1 && lost < model.filesystem_count; lost++) {
        CHANGE_FOREACH (change)
            change->kept = filesystem_of(change) != lost;
        cut(found);
    }
    CHANGE_FOREACH (lost) {
        if (!losses.each_alone || lost->safe)
            continue;
        keep_all_but(lost);
        cut(found);
    }
    for (unsigned i = 0; i < losses.subsets; i++) {
        CHANGE_FOREACH (change)
            change->kept = seeded_below(losses.seed, 2);
        cut(found);
    }
}

// NOLINTNEXTLINE(misc-no-recursion)
static void add_entries(struct node *folder, const char *path, struct buf *out)
{
    for (const struct slot *slot = folder->names; slot; slot = slot->next_name) {
        if (!slot->after_cut)
            continue;
        struct node *node = slot->after_cut->child;
        const struct value *status = node->status.after_cut, *bytes = node->bytes.after_cut;
        struct state_entry entry = {
            .mode = status->mode, .size = status->size, .extents_length = bytes->extents_length};
        snprintf(entry.path, LONGEST_PATH, "%s/%s", path, slot->name);
        snprintf(entry.same_as, LONGEST_PATH, "%s", str_or(node->path_in_state, ""));
        node->path_in_state = arena_strdup(&model.arena, entry.path);
        buf_add(out, &entry, sizeof entry);
        buf_add(out, bytes->extents, bytes->extents_length);
        add_entries(node, entry.path, out);
    }
}

struct disk_state *disk_model_state(void)
{
    auto_buf struct buf entries = {0};
    for (struct node *node = model.nodes; node; node = node->next)
        node->path_in_state = NULL;
    add_entries(model.root, ".", &entries);
    struct disk_state *state = xmalloc(sizeof *state + entries.length);
    state->length = entries.length;
    memcpy(state->entries, buf_text(&entries), entries.length);
    return state;
}

static void write_file(const struct state_entry *entry, const char *extents)
{
    auto_close int fd = open(entry->path, O_WRONLY | O_CREAT | O_EXCL, 0600);
    struct extent extent;
    for (size_t at = 0; at < entry->extents_length; at += sizeof extent + extent.length) {
        memcpy(&extent, extents + at, sizeof extent);
        assert_int_equal(pwrite(fd, extents + at + sizeof extent, extent.length, extent.offset),
                         extent.length);
    }
    assert_int_equal(ftruncate(fd, entry->size), 0);
}

// NOLINTNEXTLINE(misc-no-recursion)
static void empty_directory(const char *path)
{
    auto_arena struct arena arena = {0};
    struct err err = {0};
    const char **names;
    auto_close int fd = dir_open(AT_FDCWD, path, &err);
    assert_ok(dir_list(fd, ".", &arena, &names, &err), &err);
    for (; *names; names++) {
        if (is_mount_point(*names))
            empty_directory(*names);
        else
            assert_ok(tree_remove(fd, *names, NULL, &err), &err);
    }
}

void disk_state_write(const struct disk_state *state)
{
    empty_directory(".");
    struct state_entry entry;
    for (size_t at = 0; state && at < state->length; at += sizeof entry + entry.extents_length) {
        memcpy(&entry, state->entries + at, sizeof entry);
        if (*entry.same_as)
            assert_int_equal(link(entry.same_as, entry.path), 0);
        else if (S_ISDIR(entry.mode))
            assert_true(mkdir(entry.path, 0700) == 0 || is_mount_point(basename(entry.path)));
        else
            write_file(&entry, state->entries + at + sizeof entry);
        assert_int_equal(chmod(entry.path, entry.mode & 07777), 0);
    }
    // Times are not modelled, but an import compares those of a folder and its copy.
    for (size_t at = 0; state && at < state->length; at += sizeof entry + entry.extents_length) {
        memcpy(&entry, state->entries + at, sizeof entry);
        assert_int_equal(utimensat(AT_FDCWD, entry.path, (struct timespec[2]){0}, 0), 0);
    }
}
