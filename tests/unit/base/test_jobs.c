#include "unit.h"

#include <pthread.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/jobs.h"

// wrap: pthread_create

static bool threads_fail;
static unsigned threads_started;

int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*start)(void *), void *argument)
{
    threads_started++;
    return threads_fail ? EAGAIN : __real_pthread_create(thread, attributes, start, argument);
}

static uv_loop_t loop;
static struct jobs *jobs;

static int set_up(void **state)
{
    threads_fail = false;
    threads_started = 0;
    uv_loop_init(&loop);
    jobs = jobs_new(&loop);
    return 0;
}

static int tear_down(void **state)
{
    jobs_free(jobs);
    uv_run(&loop, UV_RUN_DEFAULT);
    return uv_loop_close(&loop);
}

struct task {
    struct job job;
    unsigned runs, completions, repeats;
    pthread_t ran_on, completed_on;
};

static void count_run(struct job *job)
{
    struct task *task = CONTAINER_OF(job, struct task, job);
    task->runs++;
    task->ran_on = pthread_self();
}

static void count_completion(struct job *job)
{
    struct task *task = CONTAINER_OF(job, struct task, job);
    task->completed_on = pthread_self();
    if (task->completions++ < task->repeats)
        jobs_submit(jobs, JOB_SHORT, job);
}

static void each_submission_runs_on_a_worker_and_completes_on_the_loop(void **state)
{
    struct task tasks[200];
    for (unsigned i = 0; i < ARRAY_LEN(tasks); i++) {
        tasks[i] = (struct task){{count_run, count_completion}, .repeats = i % 4};
        jobs_submit(jobs, i % JOB_LANES, &tasks[i].job);
    }
    uv_run(&loop, UV_RUN_DEFAULT);
    for (unsigned i = 0; i < ARRAY_LEN(tasks); i++) {
        assert_int_equal(tasks[i].runs, i % 4 + 1);
        assert_int_equal(tasks[i].completions, i % 4 + 1);
        assert_false(pthread_equal(tasks[i].ran_on, pthread_self()));
        assert_true(pthread_equal(tasks[i].completed_on, pthread_self()));
    }
}

static nlink_t count_threads(void)
{
    struct stat tasks;
    assert_int_equal(stat("/proc/self/task", &tasks), 0);
    return tasks.st_nlink - 2;
}

static void a_run_of_jobs_shares_a_thread_which_then_ends(void **state)
{
    struct task task = {{count_run, count_completion}, .repeats = 99};
    jobs_submit(jobs, JOB_SHORT, &task.job);
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_int_equal(task.runs, 100);
    assert_in_range(threads_started, 1, 10); // more than one only if the machine stalls
    for (int waits = 0; waits < 600 && count_threads() > 1; waits++)
        usleep(50000);
    assert_int_equal(count_threads(), 1);

    jobs_submit(jobs, JOB_SHORT, &task.job);
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_int_equal(task.runs, 101);
}

static uv_sem_t gate;

static void wait_at_gate(struct job *job)
{
    uv_sem_wait(&gate);
}

static void long_work_does_not_hold_up_short_work(void **state)
{
    struct task copies[20], mount = {{count_run, count_completion}};
    uv_sem_init(&gate, 0);
    for (size_t i = 0; i < ARRAY_LEN(copies); i++) {
        copies[i] = (struct task){{wait_at_gate, count_completion}};
        jobs_submit(jobs, JOB_LONG, &copies[i].job);
    }
    jobs_submit(jobs, JOB_SHORT, &mount.job);
    while (!mount.completions)
        uv_run(&loop, UV_RUN_ONCE);

    for (size_t i = 0; i < ARRAY_LEN(copies); i++) {
        assert_int_equal(copies[i].completions, 0);
        uv_sem_post(&gate);
    }
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_int_equal(copies[ARRAY_LEN(copies) - 1].completions, 1);
    uv_sem_destroy(&gate);
}

static void move_to_bulk(struct job *job)
{
    count_run(job);
    if (job->lane == JOB_BULK)
        wait_at_gate(job);
    else
        job_move(job, JOB_BULK);
}

static void moved_work_frees_its_lane_and_completes_once(void **state)
{
    struct task large[20], small = {{count_run, count_completion}};
    uv_sem_init(&gate, 0);
    for (size_t i = 0; i < ARRAY_LEN(large); i++) {
        large[i] = (struct task){{move_to_bulk, count_completion}};
        jobs_submit(jobs, JOB_LONG, &large[i].job);
    }
    jobs_submit(jobs, JOB_LONG, &small.job);
    while (!small.completions)
        uv_run(&loop, UV_RUN_ONCE);

    for (size_t i = 0; i < ARRAY_LEN(large); i++)
        uv_sem_post(&gate);
    uv_run(&loop, UV_RUN_DEFAULT);
    for (size_t i = 0; i < ARRAY_LEN(large); i++) {
        assert_int_equal(large[i].runs, 2);
        assert_int_equal(large[i].completions, 1);
    }
    uv_sem_destroy(&gate);
}

static void work_is_done_even_with_no_thread_to_be_had(void **state)
{
    struct task task = {{count_run, count_completion}};
    threads_fail = true;
    jobs_submit(jobs, JOB_LONG, &task.job);
    assert_int_equal(task.completions, 0);
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_int_equal(task.runs, 1);
    assert_int_equal(task.completions, 1);
}

#define WITH_JOBS(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_JOBS(each_submission_runs_on_a_worker_and_completes_on_the_loop),
        WITH_JOBS(a_run_of_jobs_shares_a_thread_which_then_ends),
        WITH_JOBS(long_work_does_not_hold_up_short_work),
        WITH_JOBS(moved_work_frees_its_lane_and_completes_once),
        WITH_JOBS(work_is_done_even_with_no_thread_to_be_had),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
