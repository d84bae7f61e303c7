// Orlop turns discard off on the loop devices of its images, or a trim would punch holes into their
// allocated space. The setting outlives the attachment, so this restores it on devices that are
// free again, for the sake of their next user.
#pragma once

#include "base/jobs.h"

struct volumes;

struct freed_devices {
    uv_timer_t timer;
    struct job job;
    bool running;
};

// These two block, and restore the devices that are free by then.
void freed_devices_start(struct volumes *volumes, uv_loop_t *loop);
void freed_devices_free(void);
// On the loop, after work on an image: udev may keep its device attached for a moment longer.
void freed_devices_check_soon(struct volumes *volumes);
void freed_devices_stop(struct volumes *volumes);
