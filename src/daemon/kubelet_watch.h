// Notices when the kubelet's directory is no longer where Orlop has put its sockets: a distribution
// was installed, a kubelet started elsewhere, or a disk was mounted over the directory. Belongs to
// the loop thread, and looks on a worker.
//
// It looks after each change of the mounts. Until a kubelet is known it also looks every few
// seconds, unless the directory is configured.
#pragma once

#include "base/jobs.h"

struct kubelet_watch;

struct kubelet_watch_options {
    struct jobs *jobs;
    const char *directory; // borrowed
    bool is_configured;    // then only a mount can move it
    bool is_awaited;       // it does not exist, and Orlop may not make it
    // NULL without a store. Both are borrowed, and `store_at_start` must be set before
    // kubelet_watch_start.
    const char *state_dir;
    const struct stat *store_at_start;
    bool (*is_registered)(void *context);
    // Runs after every look that finds it moved. `directory` may be the same path, and is borrowed.
    void (*moved)(void *context, const char *directory);
    void *context;
};

// Blocks. Call it before making the sockets, so that no mount is missed.
struct kubelet_watch *kubelet_watch_new(uv_loop_t *loop,
                                        const struct kubelet_watch_options *options);
// Blocks. Call it once the sockets are made.
void kubelet_watch_start(struct kubelet_watch *watch);
void kubelet_watch_stop(struct kubelet_watch *watch);
// Once the loop has run dry.
void kubelet_watch_free(struct kubelet_watch *watch);
