#include "host/pause/writers.h"

#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/file.h"
#include "base/str.h"

#ifndef AT_STATX_DONT_SYNC
#define AT_STATX_DONT_SYNC 0x4000
#endif

enum { LARGEST_MAPS = 256 << 20 };

struct scan {
    struct writers *writers;
    dev_t device;
    pid_t pid;
    int process_fd; // /proc/PID
};

static void add_writer(const struct scan *scan, ino_t inode)
{
    struct writers *writers = scan->writers;
    if (writers->count == writers->capacity) {
        writers->capacity = writers->capacity * 2 + 16;
        writers->entries = xrealloc(writers->entries, writers->capacity * sizeof(struct writer));
    }
    writers->entries[writers->count++] = (struct writer){inode, scan->pid};
}

static void note_failure(const struct scan *scan, int error)
{
    // Anything else means that the process or its file has gone, or is on a broken filesystem.
    if (error == EACCES || error == EPERM || error == EMFILE || error == ENFILE || error == EFBIG)
        add_writer(scan, WRITER_OF_ANY);
}

// `link` is below fd/ or map_files/, where a link's mode tells how its file was opened.
static void check_link(const struct scan *scan, const char *link)
{
    struct stat opened;
    if (fstatat(scan->process_fd, link, &opened, AT_SYMLINK_NOFOLLOW) < 0) {
        note_failure(scan, errno);
        return;
    }
    if (!(opened.st_mode & S_IWUSR))
        return;
    // Without DONT_SYNC, one file on a dead network filesystem would hang the scan.
    struct statx file;
    if (statx(scan->process_fd, link, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &file) < 0)
        note_failure(scan, errno);
    else if (S_ISREG(file.stx_mode) &&
             makedev(file.stx_dev_major, file.stx_dev_minor) == scan->device)
        add_writer(scan, file.stx_ino);
}

static void scan_descriptors(const struct scan *scan)
{
    auto_arena struct arena arena = {0};
    const char **numbers;
    struct err err;
    if (dir_list(scan->process_fd, "fd", &arena, &numbers, &err) < 0) {
        note_failure(scan, -err.code);
        return;
    }
    for (; *numbers; numbers++)
        check_link(scan, arena_printf(&arena, "fd/%s", *numbers));
}

// A shared mapping counts even while it is read-only, since mprotect can change that. False if the
// task has no memory at all.
static bool scan_mappings(const struct scan *scan)
{
    auto_buf struct buf maps = {0};
    struct err err;
    if (file_read(scan->process_fd, "maps", LARGEST_MAPS, &maps, &err) < 0) {
        note_failure(scan, -err.code);
        return true;
    }
    char *rest = maps.data;
    for (char *line; (line = strsep(&rest, "\n")) && *line;) {
        // START-END rwxs ...
        unsigned long long start = strtoull(line, &line, 16), end = strtoull(line + 1, &line, 16);
        if (strnlen(line, 5) < 5 || line[4] != 's')
            continue;
        char link[64];
        snprintf(link, sizeof link, "map_files/%llx-%llx", start, end);
        check_link(scan, link);
    }
    return maps.length > 0;
}

// `task` is the id of a process or of a thread. False if it shows nothing, since it has exited or
// belongs to the kernel.
static bool scan_task(struct scan *scan, const char *task)
{
    auto_free char *path = xprintf("/proc/%s", task);
    auto_close int process_fd = scan->process_fd = open(path, O_PATH | O_CLOEXEC);
    if (process_fd < 0) {
        note_failure(scan, errno);
        return true;
    }
    // In this order, a file that is mapped and then closed meanwhile is still seen.
    scan_descriptors(scan);
    return scan_mappings(scan);
}

// Once the main thread has exited, only the other threads show the process's files.
static void scan_other_threads(struct scan *scan, const char *process)
{
    enum { LINKS_WITH_ONE_THREAD = 3 };
    auto_arena struct arena arena = {0};
    const char *path = str_join(&arena, "/proc/", process, "/task", NULL), **threads;
    struct stat status;
    struct err err;
    if (stat(path, &status) < 0 || status.st_nlink <= LINKS_WITH_ONE_THREAD)
        return;
    if (dir_list(AT_FDCWD, path, &arena, &threads, &err) < 0) {
        note_failure(scan, -err.code);
        return;
    }
    while (*threads && !scan_task(scan, *threads))
        threads++;
}

static int compare_writers(const void *a, const void *b)
{
    const struct writer *first = a, *second = b;
    return (first->inode > second->inode) - (first->inode < second->inode);
}

int writers_scan(struct writers *writers, int fd, struct err *err)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return err_sys(err, "look at the volume");
    struct scan scan = {.writers = writers, .device = status.st_dev};

    auto_arena struct arena arena = {0};
    const char **names;
    int r = dir_list(AT_FDCWD, "/proc", &arena, &names, err);
    if (r < 0)
        return r;
    for (pid_t self = getpid(); *names; names++) {
        scan.pid = (pid_t)strtol(*names, NULL, 10);
        if (scan.pid > 0 && scan.pid != self && !scan_task(&scan, *names))
            scan_other_threads(&scan, *names);
    }
    if (writers->count)
        qsort(writers->entries, writers->count, sizeof(struct writer), compare_writers);
    return 0;
}

size_t writers_find(const struct writers *writers, ino_t inode, const struct writer **ret_first)
{
    size_t low = 0, high = writers->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (writers->entries[middle].inode < inode)
            low = middle + 1;
        else
            high = middle;
    }
    while (high < writers->count && writers->entries[high].inode == inode)
        high++;
    *ret_first = high > low ? &writers->entries[low] : NULL;
    return high - low;
}

void writers_free(struct writers *writers)
{
    free(writers->entries);
    *writers = (struct writers){0};
}
