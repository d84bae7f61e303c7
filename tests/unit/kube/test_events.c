// How often an event that still applies is sent, on a clock that the test moves.
// wrap: clock_gettime kube_client_loop kube_call_start
#include "unit.h"

#include "base/log.h"
#include "kube/client/client_internal.h"
#include "kube/reconcile/events.h"

enum { MINUTE = 60 };

static struct world {
    uv_loop_t loop;
    struct events *events;
    time_t seconds;
    unsigned writes;
    struct kube_call_options call; // `done` is NULL unless one is under way
} world;

int __wrap_clock_gettime(clockid_t clock, struct timespec *ret)
{
    *ret = (struct timespec){.tv_sec = 1000 + world.seconds};
    return 0;
}

uv_loop_t *__wrap_kube_client_loop(struct kube_client *client)
{
    return &world.loop;
}

void *__wrap_kube_call_start(struct kube_client *client, const struct kube_request *request,
                             const struct kube_call_options *options)
{
    world.writes++;
    world.call = *options;
    return &world;
}

// Raises an event about each of so many objects, lets the time pass, and counts the writes.
static unsigned raise_events(enum event_type type, const char *reason, int objects, time_t seconds)
{
    static const struct kube_kind kind = {.api_version = "v1", .kind = "PersistentVolumeClaim"};
    auto_arena struct arena arena = {0};
    world.writes = 0;
    for (int i = 0; i < objects; i++) {
        const char *name = arena_printf(&arena, "data%d", i);
        const struct kube_object about = {.namespace = "ns", .name = name, .uid = name};
        events_send(world.events, event_new(&arena, &kind, &about, type, reason, "no room"));
    }
    world.seconds += seconds;
    uv_run(&world.loop, UV_RUN_NOWAIT);
    while (world.call.done) {
        struct kube_call_options call = world.call;
        world.call.done = NULL;
        call.done(call.context, &(struct kube_reply){.status = 200});
    }
    return world.writes;
}

static int set_up(void **state)
{
    world = (struct world){0};
    log_setup(LOG_LEVEL_ERROR, false);
    uv_loop_init(&world.loop);
    world.events = events_new(NULL, "node");
    return 0;
}

static int tear_down(void **state)
{
    events_stop(world.events);
    uv_run(&world.loop, UV_RUN_DEFAULT);
    events_free(world.events);
    return uv_loop_close(&world.loop);
}

static void a_warning_is_repeated_within_five_minutes_and_a_normal_event_is_not(void **state)
{
    assert_int_equal(raise_events(EVENT_WARNING, "Failed", 1, MINUTE), 1);
    assert_int_equal(raise_events(EVENT_WARNING, "Failed", 1, (time_t)3 * MINUTE), 0);
    assert_int_equal(raise_events(EVENT_WARNING, "Failed", 1, MINUTE), 1);
    assert_int_equal(raise_events(EVENT_NORMAL, "Waiting", 1, (time_t)5 * MINUTE), 1);
    assert_int_equal(raise_events(EVENT_NORMAL, "Waiting", 1, MINUTE), 0);
}

static void early_repeats_leave_room_for_new_warnings(void **state)
{
    assert_int_equal(raise_events(EVENT_NORMAL, "Busy", 150, (time_t)3 * MINUTE), 150);
    assert_int_equal(raise_events(EVENT_WARNING, "Other", 1, MINUTE), 1);
    assert_int_equal(raise_events(EVENT_WARNING, "Other", 1, (time_t)2 * MINUTE), 0);
    assert_int_equal(raise_events(EVENT_WARNING, "Other", 1, (time_t)5 * MINUTE), 0);
    assert_int_equal(raise_events(EVENT_WARNING, "Other", 1, MINUTE), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(
            a_warning_is_repeated_within_five_minutes_and_a_normal_event_is_not, set_up, tear_down),
        cmocka_unit_test_setup_teardown(early_repeats_leave_room_for_new_warnings, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
