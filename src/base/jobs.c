#include "base/jobs.h"

#include <pthread.h>
#include <stdbool.h>
#include <string.h>

#include "base/log.h"
#include "base/spare_pages.h"

enum { WORKER_STACK = 512 * 1024 };
// An idle worker waits this long for another job. Jobs come in bursts, and starting a thread costs
// as much as a short job.
enum { LINGER_SECONDS = 1 };
static const unsigned most_workers[JOB_LANES] = {
    [JOB_SHORT] = 8,  [JOB_LONG] = 4,  [JOB_BULK] = 2,        [JOB_BACKGROUND] = 4,
    [JOB_TRASH] = 1,  [JOB_AUDIT] = 1, [JOB_EXPORT_COPY] = 8, [JOB_TRANSFER] = JOB_TRANSFER_WORKERS,
    [JOB_BACKUP] = 1,
};

struct lane {
    struct jobs *jobs;
    struct list waiting;
    struct list idle; // of struct worker
    unsigned workers;
};

struct worker {
    pthread_cond_t called;
    bool is_idle;
    struct list_link link;
};

struct jobs {
    uv_async_t wake_loop;
    pthread_t loop_thread;
    size_t unfinished;    // used only by the loop thread
    pthread_mutex_t lock; // guards the rest
    pthread_cond_t worker_left, answered;
    struct lane lanes[JOB_LANES];
    struct list finished;
    struct list calls; // of struct loop_call
    bool closing;
};

// Called, and returns, with the lock held.
static void drain(struct lane *lane)
{
    struct jobs *jobs = lane->jobs;
    for (struct job *job; (job = LIST_FIRST(&lane->waiting, struct job));) {
        list_remove(&lane->waiting, &job->link);
        pthread_mutex_unlock(&jobs->lock);
        job->run(job);
        pthread_mutex_lock(&jobs->lock);
        list_append(&jobs->finished, &job->link);
        uv_async_send(&jobs->wake_loop);
    }
}

// Call with the lock held. Sleeps until the worker is woken for a job or for shutdown, and returns
// true; returns false after LINGER_SECONDS.
static bool linger(struct lane *lane, struct worker *worker)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += LINGER_SECONDS;
    worker->is_idle = true;
    list_append(&lane->idle, &worker->link);
    while (worker->is_idle && !pthread_cond_timedwait(&worker->called, &lane->jobs->lock, &until))
        continue;
    if (worker->is_idle)
        list_remove(&lane->idle, &worker->link);
    return !worker->is_idle;
}

// Call with the lock held. Wakes the worker that went idle last, so that surplus workers time out
// and exit. False if none is idle.
static bool call_idle_worker(struct lane *lane)
{
    struct worker *worker = LIST_OWNER(lane->idle.last, struct worker);
    if (!worker)
        return false;
    list_remove(&lane->idle, &worker->link);
    worker->is_idle = false;
    pthread_cond_signal(&worker->called);
    return true;
}

static void *work(void *argument)
{
    struct lane *lane = argument;
    struct worker worker;
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&worker.called, &attributes);
    pthread_condattr_destroy(&attributes);

    spare_pages_hold();
    pthread_mutex_lock(&lane->jobs->lock);
    do
        drain(lane);
    while (!lane->jobs->closing && linger(lane, &worker));
    pthread_cond_destroy(&worker.called);
    lane->workers--;
    pthread_cond_signal(&lane->jobs->worker_left);
    pthread_mutex_unlock(&lane->jobs->lock);
    spare_pages_release();
    return NULL;
}

static bool start_worker(struct lane *lane)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, WORKER_STACK);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    int failure = pthread_create(&thread, &attributes, work, lane);
    pthread_attr_destroy(&attributes);
    if (failure)
        log_warn("cannot start a worker thread: %s", strerror(failure));
    return !failure;
}

static void complete(uv_async_t *handle)
{
    struct jobs *jobs = handle->data;
    pthread_mutex_lock(&jobs->lock);
    struct list finished = jobs->finished, calls = jobs->calls;
    jobs->finished = jobs->calls = (struct list){0};
    pthread_mutex_unlock(&jobs->lock);

    LIST_FOREACH (struct loop_call, call, &calls)
        call->run(call);
    LIST_FOREACH (struct job, job, &finished) {
        if (job->moved) {
            jobs->unfinished--;
            jobs_submit(jobs, job->lane, job);
            continue;
        }
        if (--jobs->unfinished == 0)
            uv_unref((uv_handle_t *)handle);
        job->done(job);
    }
}

struct jobs *jobs_new(uv_loop_t *loop)
{
    struct jobs *jobs = xzalloc(sizeof *jobs);
    pthread_mutex_init(&jobs->lock, NULL);
    pthread_cond_init(&jobs->worker_left, NULL);
    pthread_cond_init(&jobs->answered, NULL);
    jobs->loop_thread = pthread_self();
    for (int i = 0; i < JOB_LANES; i++)
        jobs->lanes[i].jobs = jobs;
    uv_async_init(loop, &jobs->wake_loop, complete);
    jobs->wake_loop.data = jobs;
    uv_unref((uv_handle_t *)&jobs->wake_loop);
    return jobs;
}

void jobs_submit(struct jobs *jobs, enum job_lane lane_id, struct job *job)
{
    struct lane *lane = &jobs->lanes[lane_id];
    job->lane = lane_id;
    job->moved = false;
    jobs->unfinished++;
    uv_ref((uv_handle_t *)&jobs->wake_loop);

    pthread_mutex_lock(&jobs->lock);
    list_append(&lane->waiting, &job->link);
    if (!call_idle_worker(lane) && lane->workers < most_workers[lane_id] && start_worker(lane))
        lane->workers++;
    // If pthread_create failed and the lane has no worker, run the job here. That blocks the loop,
    // but otherwise the job would never run.
    if (lane->workers == 0)
        drain(lane);
    pthread_mutex_unlock(&jobs->lock);
}

bool jobs_is_on_worker(const struct jobs *jobs)
{
    return !pthread_equal(pthread_self(), jobs->loop_thread);
}

bool jobs_call_loop(struct jobs *jobs, struct loop_call *call)
{
    call->is_answered = false;
    if (!jobs_is_on_worker(jobs)) {
        call->run(call);
        return call->is_answered;
    }
    pthread_mutex_lock(&jobs->lock);
    list_append(&jobs->calls, &call->link);
    uv_async_send(&jobs->wake_loop);
    while (!call->is_answered)
        pthread_cond_wait(&jobs->answered, &jobs->lock);
    pthread_mutex_unlock(&jobs->lock);
    return true;
}

void jobs_answer(struct jobs *jobs, struct loop_call *call)
{
    pthread_mutex_lock(&jobs->lock);
    call->is_answered = true;
    pthread_cond_broadcast(&jobs->answered);
    pthread_mutex_unlock(&jobs->lock);
}

static void release(uv_handle_t *handle)
{
    struct jobs *jobs = handle->data;
    // Wait for every worker to exit, since they use `jobs`. One whose job was taken by another
    // worker may not even have started yet.
    pthread_mutex_lock(&jobs->lock);
    jobs->closing = true;
    for (int i = 0; i < JOB_LANES; i++) {
        while (call_idle_worker(&jobs->lanes[i]))
            continue;
        while (jobs->lanes[i].workers > 0)
            pthread_cond_wait(&jobs->worker_left, &jobs->lock);
    }
    pthread_mutex_unlock(&jobs->lock);
    pthread_cond_destroy(&jobs->worker_left);
    pthread_cond_destroy(&jobs->answered);
    pthread_mutex_destroy(&jobs->lock);
    free(jobs);
}

void jobs_free(struct jobs *jobs)
{
    uv_close((uv_handle_t *)&jobs->wake_loop, release);
}
