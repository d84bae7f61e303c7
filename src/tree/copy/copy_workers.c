#include "tree/copy/copy_workers.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "tree/copy/file_copy.h"
#include "tree/metadata.h"
#include "tree/page_cache.h"

// The threads mostly wait for the disk, so their number does not follow the processors'.
enum { MOST_THREADS = 4, QUEUE_LENGTH = 20 };
// A context switch costs as much as a small file's reflink, so each side wakes the other in
// batches.
enum { BATCH = 12, LARGE_FILE = 1024 * 1024 };

struct copy_workers {
    const struct tree_copy_options *options;
    struct ledger *ledger;
    pthread_t threads[MOST_THREADS];
    size_t thread_count;
    atomic_bool disturbed;
    struct err failure; // written by the thread that abandons the copy

    pthread_mutex_t lock; // guards the rest
    pthread_cond_t has_job, has_room;
    struct file_job queue[QUEUE_LENGTH];
    size_t added, taken;
    bool closed;
};

static int run_job(struct copy_workers *workers, struct file_job *job, struct write_behind *behind,
                   struct err *err)
{
    const struct tree_copy_options *options = workers->options;
    if (copy_control_check(options->control, err) < 0)
        return err_code(err);
    if (job->in_use)
        ledger_write_back_source(&job->entry, job->source_fd, options->control->hurry);
    if (tree_copy_file_behind(job->source_fd, job->target_fd, behind, options->control, err) < 0 ||
        metadata_copy(job->source_fd, &job->source, job->target_fd, options->drop_selinux_labels,
                      err) < 0)
        return err_code(err);
    struct inode after;
    if (inode_stat(job->source_fd, "", &after) < 0 || after.changed_ns != job->source.changed_ns)
        workers->disturbed = true;
    job->entry.complete = true;
    ledger_put(workers->ledger, job->target, &job->entry);
    return 0;
}

static bool take_job(struct copy_workers *workers, struct file_job *ret)
{
    pthread_mutex_lock(&workers->lock);
    while (workers->taken == workers->added && !workers->closed)
        pthread_cond_wait(&workers->has_job, &workers->lock);
    bool found = workers->taken < workers->added;
    if (found)
        *ret = workers->queue[workers->taken++ % QUEUE_LENGTH];
    if (workers->added - workers->taken <= QUEUE_LENGTH - BATCH)
        pthread_cond_signal(&workers->has_room);
    pthread_mutex_unlock(&workers->lock);
    return found;
}

static void abandon(struct copy_workers *workers, const struct err *err)
{
    if (!atomic_exchange(&workers->options->control->abandoned, true))
        workers->failure = *err;
}

static void *work(void *argument)
{
    struct copy_workers *workers = argument;
    struct write_behind behind = {0};
    struct file_job job;
    struct err err;
    while (take_job(workers, &job)) {
        if (run_job(workers, &job, &behind, &err) < 0) {
            err_prefix(&err, "copy %s", job.path.text);
            abandon(workers, &err);
        }
        fd_close(&job.source_fd);
        fd_close(&job.target_fd);
    }
    if (write_behind_finish(&behind, &err) < 0)
        abandon(workers, &err);
    return NULL;
}

struct copy_workers *copy_workers_new(const struct tree_copy_options *options,
                                      struct ledger *ledger)
{
    struct copy_workers *workers = xzalloc(sizeof *workers);
    workers->options = options;
    workers->ledger = ledger;
    pthread_mutex_init(&workers->lock, NULL);
    pthread_cond_init(&workers->has_job, NULL);
    pthread_cond_init(&workers->has_room, NULL);
    return workers;
}

int copy_workers_add(struct copy_workers *workers, const struct file_job *job, struct err *err)
{
    // A few small files are not worth a thread: copy_workers_finish copies them itself.
    bool needs_threads = workers->added + 1 >= BATCH || job->source.size >= LARGE_FILE;
    if (needs_threads && workers->thread_count < MOST_THREADS) {
        int failure = pthread_create(&workers->threads[workers->thread_count], NULL, work, workers);
        workers->thread_count += !failure;
        if (!workers->thread_count) {
            close(job->source_fd);
            close(job->target_fd);
            return err_set(err, -ENOMEM, "start a thread: %s", strerror(failure));
        }
    }
    pthread_mutex_lock(&workers->lock);
    while (workers->added - workers->taken == QUEUE_LENGTH)
        pthread_cond_wait(&workers->has_room, &workers->lock);
    workers->queue[workers->added++ % QUEUE_LENGTH] = *job;
    bool worth_waking = workers->added - workers->taken >= BATCH || job->source.size >= LARGE_FILE;
    pthread_mutex_unlock(&workers->lock);
    if (worth_waking)
        pthread_cond_signal(&workers->has_job);
    return 0;
}

int copy_workers_finish(struct copy_workers *workers, int status, bool *disturbed, struct err *err)
{
    struct copy_control *control = workers->options->control;
    if (status < 0)
        control->abandoned = true;
    pthread_mutex_lock(&workers->lock);
    workers->closed = true;
    pthread_mutex_unlock(&workers->lock);
    pthread_cond_broadcast(&workers->has_job);
    if (!workers->thread_count)
        work(workers);
    for (size_t i = 0; i < workers->thread_count; i++)
        pthread_join(workers->threads[i], NULL);
    control->abandoned = false;

    *disturbed |= workers->disturbed;
    if (workers->failure.code < 0) {
        *err = workers->failure;
        status = err->code;
    }
    pthread_cond_destroy(&workers->has_job);
    pthread_cond_destroy(&workers->has_room);
    pthread_mutex_destroy(&workers->lock);
    free(workers);
    return status;
}
