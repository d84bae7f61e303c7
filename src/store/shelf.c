#include "store/shelf.h"

#include <pthread.h>
#include <stdint.h>

#include "base/file.h"

struct shelf {
    int fd;
    pthread_mutex_t changing, flushing;
    uint64_t changes;         // under `changing`
    uint64_t flushed_changes; // under `flushing`
};

struct shelf *shelf_new(int fd)
{
    struct shelf *shelf = xmalloc(sizeof *shelf);
    *shelf = (struct shelf){.fd = fd, .changes = 1};
    pthread_mutex_init(&shelf->changing, NULL);
    pthread_mutex_init(&shelf->flushing, NULL);
    return shelf;
}

void shelf_free(struct shelf *shelf)
{
    if (!shelf)
        return;
    pthread_mutex_destroy(&shelf->changing);
    pthread_mutex_destroy(&shelf->flushing);
    free(shelf);
}

void shelf_begin_change(struct shelf *shelf)
{
    pthread_mutex_lock(&shelf->changing);
    shelf->changes++;
}

void shelf_end_change(struct shelf *shelf)
{
    int saved_errno = errno;
    pthread_mutex_unlock(&shelf->changing);
    errno = saved_errno;
}

// All of them are over, so a flush that starts now covers them.
static uint64_t count_changes(struct shelf *shelf)
{
    pthread_mutex_lock(&shelf->changing);
    uint64_t changes = shelf->changes;
    pthread_mutex_unlock(&shelf->changing);
    return changes;
}

int shelf_flush(struct shelf *shelf, struct err *err)
{
    uint64_t wanted = count_changes(shelf);
    int r = 0;
    pthread_mutex_lock(&shelf->flushing);
    if (shelf->flushed_changes < wanted) {
        uint64_t covered = count_changes(shelf);
        r = dir_flush(shelf->fd, err);
        if (r == 0)
            shelf->flushed_changes = covered;
    }
    pthread_mutex_unlock(&shelf->flushing);
    return r;
}
