// One mark covers the whole filesystem. A mark on each directory would pin all their inodes in
// memory, and would miss a write through a hard link outside the tree. Events carry file handles,
// which are turned into inode numbers; the walk has logged where each of those lies. An event for
// an inode that the walk has yet to reach can be dropped, since the walk will see its new ctime.
#include "tree/copy/change_watch.h"

#include <string.h>
#include <sys/fanotify.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/file.h"
#include "base/map.h"
#include "base/str.h"
#include "tree/copy/path_log.h"

enum { NAME_EVENTS = FAN_CREATE | FAN_DELETE | FAN_MOVED_FROM | FAN_MOVED_TO };
// A store through a mapping raises no event, but the end of the mapping raises FAN_CLOSE_WRITE.
enum { INODE_EVENTS = FAN_MODIFY | FAN_ATTRIB | FAN_CLOSE_WRITE | FAN_MOVE_SELF };
// Beyond these, the full pass is about as quick, and needs no memory.
enum { MOST_CHOICE_BYTES = 512 * 1024, MOST_EVENTS_AT_ONCE = 65536 };
// The kernel queues 16,384 events, so a long walk has to read them as it goes.
enum { STEPS_BETWEEN_READS = 256 };
enum { INODES_MEMORY_KIB = 512 };

// An inode's note is the id of its latest name in the path log, and this flag.
#define IS_CHOSEN PATH_LOG_IDS

struct change_watch {
    int events_fd, root_fd;
    dev_t device;
    bool is_lost;
    unsigned steps;
    struct notes inodes;
    struct path_log paths;
    struct walk_choice root;
    struct map choices; // by their parent's address and their name
    struct arena arena;
    size_t choice_bytes;
};

struct change_watch *change_watch_new(int root_fd, int scratch_fd)
{
    struct inode root;
    auto_close int fd = fanotify_init(FAN_CLASS_NOTIF | FAN_CLOEXEC | FAN_NONBLOCK |
                                          FAN_REPORT_FID | FAN_REPORT_DFID_NAME,
                                      O_RDONLY);
    if (fd < 0 || inode_stat(root_fd, "", &root) < 0 ||
        fanotify_mark(fd, FAN_MARK_ADD | FAN_MARK_FILESYSTEM,
                      NAME_EVENTS | INODE_EVENTS | FAN_ONDIR, root_fd, NULL) < 0)
        return NULL;
    struct change_watch *watch = xmalloc(sizeof *watch);
    *watch = (struct change_watch){.events_fd = fd_take(&fd),
                                   .root_fd = root_fd,
                                   .device = root.device,
                                   .inodes = NOTES_OF(uint32_t, scratch_fd, INODES_MEMORY_KIB),
                                   .paths = path_log_new(scratch_fd)};
    return watch;
}

void change_watch_free(struct change_watch *watch)
{
    if (!watch)
        return;
    fd_close(&watch->events_fd);
    notes_free(&watch->inodes);
    notes_free(&watch->paths.notes);
    map_free(&watch->choices);
    arena_free(&watch->arena);
    free(watch);
}

static uint32_t note_of(struct change_watch *watch, ino_t inode)
{
    uint32_t note;
    notes_get(&watch->inodes, inode, &note);
    return note;
}

// Returns the parent itself if that takes in everything below it.
static struct walk_choice *choose_in(struct change_watch *watch, struct walk_choice *parent,
                                     const char *name)
{
    if (parent->is_whole || watch->is_lost)
        return parent;
    auto_free char *key = xprintf("%p/%s", (void *)parent, name);
    struct walk_choice *choice = map_get(&watch->choices, key);
    if (choice)
        return choice;
    const char *kept_key = arena_strdup(&watch->arena, key);
    choice = ARENA_NEW(&watch->arena, struct walk_choice);
    *choice = (struct walk_choice){.name = strchr(kept_key, '/') + 1, .next = parent->first_child};
    parent->first_child = choice;
    map_put(&watch->choices, kept_key, choice);
    watch->choice_bytes += sizeof *choice + strlen(key);
    watch->is_lost |= watch->choice_bytes > MOST_CHOICE_BYTES;
    return choice;
}

static struct walk_choice *choose_path(struct change_watch *watch, uint32_t id)
{
    auto_path_descent struct path_descent descent = {.id = id};
    struct walk_choice *choice = &watch->root;
    struct logged_name name;
    while (!watch->is_lost && !choice->is_whole && path_log_descend(&watch->paths, &descent, &name))
        choice = choose_in(watch, choice, name.text);
    return choice;
}

void change_watch_note_inode(struct change_watch *watch, ino_t inode)
{
    uint32_t id = watch->is_lost ? 0 : note_of(watch, inode);
    if (!id || id & IS_CHOSEN)
        return;
    notes_put(&watch->inodes, inode, &(uint32_t){id | IS_CHOSEN});
    for (struct logged_name name; id; id = name.other_name) {
        choose_path(watch, id);
        path_log_get(&watch->paths, id, &name);
    }
}

void change_watch_note_name(struct change_watch *watch, ino_t directory, const char *name)
{
    uint32_t id = watch->is_lost ? 0 : note_of(watch, directory) & ~IS_CHOSEN;
    if (id)
        choose_in(watch, choose_path(watch, id), name)->is_whole = true;
}

// 0 for an inode that has gone, of which its directory's event tells.
static ino_t inode_of(struct change_watch *watch, struct file_handle *handle)
{
    auto_close int fd = open_by_handle_at(watch->root_fd, handle, O_PATH | O_CLOEXEC);
    struct inode found = {0};
    if (fd < 0 ? errno != ESTALE : inode_stat(fd, "", &found) < 0)
        watch->is_lost = true;
    return found.device == watch->device ? found.number : 0;
}

// Events are aligned to four bytes only, so the fixed parts are copied out.
static void take_event(struct change_watch *watch, uint64_t mask, char *records, const char *end)
{
    struct fanotify_event_info_header header;
    for (char *record = records; record < end; record += header.len) {
        memcpy(&header, record, sizeof header);
        struct file_handle *handle = (void *)(record + sizeof(struct fanotify_event_info_fid));
        const char *name = header.info_type == FAN_EVENT_INFO_TYPE_DFID_NAME
                               ? (char *)handle->f_handle + handle->handle_bytes
                               : ".";
        if (str_eq(name, "."))
            change_watch_note_inode(watch, inode_of(watch, handle));
        else if (mask & NAME_EVENTS)
            change_watch_note_name(watch, inode_of(watch, handle), name);
    }
}

static void read_events(struct change_watch *watch)
{
    char bytes[8192] __attribute__((aligned(8)));
    for (size_t count = 0; !watch->is_lost;) {
        ssize_t length = read(watch->events_fd, bytes, sizeof bytes);
        if (length <= 0) {
            watch->is_lost = length == 0 || errno != EAGAIN;
            return;
        }
        struct fanotify_event_metadata event;
        for (char *next = bytes; next < bytes + length; next += event.event_len) {
            memcpy(&event, next, sizeof event);
            // An event without a handle is an overflow, or the kernel could not name the inode.
            watch->is_lost |= event.mask & FAN_Q_OVERFLOW ||
                              event.event_len == event.metadata_len ||
                              ++count > MOST_EVENTS_AT_ONCE;
            take_event(watch, event.mask, next + event.metadata_len, next + event.event_len);
        }
    }
}

// Before Linux 6.5, a write through overlayfs raises no event on the filesystem beneath. The upper
// layer of one that a pod has mounted shows by this directory.
static bool is_overlay_workdir(const struct walk *walk)
{
    return walk->inode.mode == S_IFDIR && str_eq(walk->name, "work");
}

void change_watch_add(struct change_watch *watch, struct walk *walk)
{
    watch->is_lost |= is_overlay_workdir(walk);
    if (watch->is_lost)
        return;
    uint32_t earlier = note_of(watch, walk->inode.number);
    uint32_t id = path_log_add_trail(&watch->paths, &walk->trail);
    if (walk->step == WALK_FILE)
        id = path_log_add(&watch->paths, id, earlier & ~IS_CHOSEN, walk->name);
    // A directory that is met twice has moved, or has the number of an inode that is gone.
    else if (earlier)
        choose_path(watch, id)->is_whole = true;
    notes_put(&watch->inodes, walk->inode.number, &(uint32_t){id | (earlier & IS_CHOSEN)});
    if (earlier & IS_CHOSEN)
        choose_path(watch, id);
    if (++watch->steps % STEPS_BETWEEN_READS == 0)
        read_events(watch);
}

const struct walk_choice *change_watch_collect(struct change_watch *watch)
{
    read_events(watch);
    watch->is_lost |= watch->inodes.error || watch->paths.notes.error;
    return watch->is_lost ? NULL : &watch->root;
}

bool change_watch_has_all_names(struct change_watch *watch, ino_t inode)
{
    uint32_t note = note_of(watch, inode);
    return !watch->inodes.error && (!note || note & IS_CHOSEN);
}
