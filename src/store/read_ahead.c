#include "store/read_ahead.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/file.h"
#include "base/str.h"
#include "store/record_file.h"

// The threads only wait for the disk, so their number does not follow the processors'.
enum { MOST_THREADS = 16, RECORDS_A_THREAD = 8 };

struct read_ahead {
    int items_fd;
    const char *const *ids;
    size_t count;
    atomic_size_t next;
};

static void fetch(const struct read_ahead *ahead, size_t index)
{
    char path[NAME_MAX + sizeof "/" RECORD_FILE];
    snprintf(path, sizeof path, "%s/" RECORD_FILE, ahead->ids[index]);
    auto_close int fd =
        openat(ahead->items_fd, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0)
        posix_fadvise(fd, 0, 0, POSIX_FADV_WILLNEED);
}

static void *fetch_the_rest(void *argument)
{
    struct read_ahead *ahead = argument;
    for (size_t index; (index = ahead->next++) < ahead->count;)
        fetch(ahead, index);
    return NULL;
}

static long blocks_read(void)
{
    struct rusage usage;
    return getrusage(RUSAGE_THREAD, &usage) < 0 ? 0 : usage.ru_inblock;
}

void store_read_ahead(const struct store *store, enum item_kind kind, const char *const *ids)
{
    struct read_ahead ahead = {
        .items_fd = store->items_fd[kind], .ids = ids, .count = strv_length(ids)};
    long before = blocks_read();
    while (ahead.next < ahead.count && ahead.next < RECORDS_A_THREAD)
        fetch(&ahead, ahead.next++);
    if (blocks_read() == before)
        return;

    pthread_t threads[MOST_THREADS];
    size_t started = 0;
    while (started < MOST_THREADS && started + 1 < ahead.count / RECORDS_A_THREAD &&
           pthread_create(&threads[started], NULL, fetch_the_rest, &ahead) == 0)
        started++;
    fetch_the_rest(&ahead);
    while (started > 0)
        pthread_join(threads[--started], NULL);
}
