#include "volume/freed_devices.h"

#include "base/str.h"
#include "host/block/loop_discard.h"
#include "volume/state.h"

enum { CHECK_AFTER_MS = 1000 };

void freed_devices_start(struct volumes *volumes, uv_loop_t *loop)
{
    auto_free char *notes = xprintf("%s/loop-devices", volumes->options.runtime_dir);
    loop_discard_keep_notes(notes);
    loop_discard_restore();
    uv_timer_init(loop, &volumes->freed_devices.timer);
    uv_unref((uv_handle_t *)&volumes->freed_devices.timer);
}

static void check_run(struct job *job)
{
    (void)job;
    loop_discard_restore();
}

static void check_done(struct job *job)
{
    CONTAINER_OF(job, struct freed_devices, job)->running = false;
}

static void check(uv_timer_t *timer)
{
    struct volumes *volumes = CONTAINER_OF(timer, struct volumes, freed_devices.timer);
    struct freed_devices *devices = &volumes->freed_devices;
    if (devices->running) {
        freed_devices_check_soon(volumes);
        return;
    }
    devices->running = true;
    devices->job = (struct job){.run = check_run, .done = check_done};
    jobs_submit(volumes->jobs, JOB_SHORT, &devices->job);
}

void freed_devices_check_soon(struct volumes *volumes)
{
    if (!volumes->stopping)
        uv_timer_start(&volumes->freed_devices.timer, check, CHECK_AFTER_MS, 0);
}

void freed_devices_stop(struct volumes *volumes)
{
    uv_close((uv_handle_t *)&volumes->freed_devices.timer, NULL);
}

void freed_devices_free(void)
{
    loop_discard_restore();
    loop_discard_keep_notes(NULL);
}
