// The checks of `orlop doctor`. They block, change nothing, and need no daemon.
#pragma once

#include "base/condition.h"
#include "config/config.h"
#include "kube/client/sync.h"

struct doctor {
    const struct config *config;    // with the node's name and the kubelet's directory settled
    const char *const *marker_dirs; // see config_marker_dirs
    struct arena *arena;
    struct json *findings; // of {check, level, message, remedy}
    int64_t stuck_after_ms;
    const char *config_mistake; // NULL if the configuration is sound
    bool daemon_told_of_space;  // it knows what is promised and what holds the space
};

// Every finding that is not CONDITION_OK gets a remedy: a general one, if `remedy` is NULL.
void doctor_find(struct doctor *doctor, enum condition_level level, const char *check,
                 const char *message, const char *remedy);
// `status` is the daemon's, or NULL with the reason why not.
void doctor_check_daemon(struct doctor *doctor, const struct json *status, const char *why_not);
void doctor_check_host(struct doctor *doctor);
void doctor_check_cluster(struct doctor *doctor, struct kube_sync *api);
// Part of that.
void doctor_check_schedules(struct doctor *doctor, struct kube_sync *api);
