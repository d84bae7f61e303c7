// What a person who asks is told while a walk or a check is slow, and of a quota that is lost.
// wrap: tree_measure limit_measure
#include "volume_rig.h"

#include <semaphore.h>
#include <unistd.h>

#include "tree/usage.h"
#include "volume/health.h"
#include "volume/state.h"
#include "volume/survey.h"

static struct rig rig;
static atomic_bool stall_walk, stall_quota;
static sem_t may_go;
// Few kernels that run these tests can mount a filesystem with quotas.
static struct quota_usage quota;

int __real_tree_measure(int fd, const atomic_bool *cancel, struct tree_usage *ret, struct err *err);

int __wrap_tree_measure(int fd, const atomic_bool *cancel, struct tree_usage *ret, struct err *err)
{
    if (atomic_exchange(&stall_walk, false))
        sem_wait(&may_go);
    return __real_tree_measure(fd, cancel, ret, err);
}

int __wrap_limit_measure(const struct limits *limits, int data_fd, const struct record *volume,
                         struct quota_usage *ret, struct err *err)
{
    (void)limits, (void)data_fd, (void)err;
    if (volume->limited && atomic_exchange(&stall_quota, false))
        sem_wait(&may_go);
    *ret = quota;
    return volume->limited;
}

static void note_answer(void *answered)
{
    *(bool *)answered = true;
}

static void ask(void)
{
    bool answered = false;
    survey_refresh(rig.volumes, note_answer, &answered);
    while (!answered)
        uv_run(&rig.loop, UV_RUN_ONCE);
}

static enum fault fault_of(const char *id)
{
    return health_fault(rig.volumes, rig_volume(&rig, id));
}

// Makes the directories "plain", "harmed" and "limited", the last as if it had a project quota.
static void begin(void)
{
    rig = (struct rig){0};
    rig_open(&rig);
    sem_init(&may_go, 0, 0);
    static const char *const names[] = {"plain", "harmed", "limited"};
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        assert_done(
            rig_create(&rig, (struct volume_spec){.name = names[i], .required_bytes = MIB}));
    rig.volumes->disks->facts.limits = (struct limits){.method = LIMIT_PROJECT};
    struct record *limited = item_find(rig.volumes, ITEM_VOLUME, "limited")->record;
    limited->limited = true;
    limited->project_id = 1;
    quota = (struct quota_usage){.bytes = MIB / 2, .inodes = 2, .limit_bytes = MIB};
}

static void end(void)
{
    sem_post(&may_go);
    rig_close(&rig);
    sem_destroy(&may_go);
}

static void a_slow_walk_hides_no_fault(void **state)
{
    (void)state;
    begin();
    stall_walk = true;
    quota.limit_bytes = 0;
    ask();
    assert_int_equal(fault_of("limited"), FAULT_LOST_QUOTA);
    assert_int_equal(survey_overrun_ms(rig.volumes), 0);

    // The walk is still held up.
    assert_int_equal(rmdir("state/volumes/harmed/data"), 0);
    quota = (struct quota_usage){.bytes = MIB, .inodes = 2, .limit_bytes = MIB};
    for (int tries = 0; tries < 4 && fault_of("harmed") == FAULT_NONE; tries++)
        ask();
    assert_int_equal(fault_of("harmed"), FAULT_DATA_MISSING);
    assert_int_equal(fault_of("limited"), FAULT_FULL);
    assert_int_equal(fault_of("plain"), FAULT_NONE);
    end();
}

static void a_check_that_hangs_is_answered_and_owned_up_to(void **state)
{
    (void)state;
    begin();
    stall_quota = true;
    assert_int_equal(rmdir("state/volumes/harmed/data"), 0);
    ask();
    assert_true(survey_overrun_ms(rig.volumes) > 0);
    assert_int_equal(fault_of("harmed"), FAULT_DATA_MISSING);
    sem_post(&may_go);
    rig_run(&rig);
    assert_int_equal(survey_overrun_ms(rig.volumes), 0);
    assert_int_equal(fault_of("limited"), FAULT_NONE);
    end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_WORKING_DIR(a_slow_walk_hides_no_fault),
        IN_WORKING_DIR(a_check_that_hangs_is_answered_and_owned_up_to),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
