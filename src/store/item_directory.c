#include "store/item_directory.h"

#include <pthread.h>
#include <stdint.h>

#include "base/file.h"

struct item_directory {
    int fd;
    const char *name;
    pthread_mutex_t changing, flushing;
    uint64_t changes;         // under `changing`
    uint64_t flushed_changes; // under `flushing`
};

struct item_directory *item_directory_new(int fd, const char *name)
{
    struct item_directory *item_directory = xmalloc(sizeof *item_directory);
    *item_directory = (struct item_directory){.fd = fd, .name = name, .changes = 1};
    pthread_mutex_init(&item_directory->changing, NULL);
    pthread_mutex_init(&item_directory->flushing, NULL);
    return item_directory;
}

void item_directory_free(struct item_directory *item_directory)
{
    if (!item_directory)
        return;
    pthread_mutex_destroy(&item_directory->changing);
    pthread_mutex_destroy(&item_directory->flushing);
    free(item_directory);
}

void item_directory_begin_change(struct item_directory *item_directory)
{
    pthread_mutex_lock(&item_directory->changing);
    item_directory->changes++;
}

void item_directory_end_change(struct item_directory *item_directory)
{
    int saved_errno = errno;
    pthread_mutex_unlock(&item_directory->changing);
    errno = saved_errno;
}

// All the counted changes have ended, so a flush that starts now covers them.
static uint64_t count_changes(struct item_directory *item_directory)
{
    pthread_mutex_lock(&item_directory->changing);
    uint64_t changes = item_directory->changes;
    pthread_mutex_unlock(&item_directory->changing);
    return changes;
}

static int flush(const struct item_directory *item_directory, struct err *err)
{
    if (!item_directory->name)
        return dir_flush(item_directory->fd, err);
    auto_close int fd = dir_open(item_directory->fd, item_directory->name, err);
    return fd == -ENOENT ? 0 : fd < 0 ? fd : dir_flush(fd, err);
}

int item_directory_flush(struct item_directory *item_directory, struct err *err)
{
    uint64_t wanted = count_changes(item_directory);
    int r = 0;
    pthread_mutex_lock(&item_directory->flushing);
    if (item_directory->flushed_changes < wanted) {
        uint64_t covered = count_changes(item_directory);
        r = flush(item_directory, err);
        if (r == 0)
            item_directory->flushed_changes = covered;
    }
    pthread_mutex_unlock(&item_directory->flushing);
    return r;
}
