// Starts the parts, runs the loop until SIGTERM or SIGINT, and stops them. They start again in the
// same process if the kubelet's directory moves (kubelet_watch.h).
#pragma once

#include "config/config.h"

enum daemon_end {
    DAEMON_STOPPED,
    DAEMON_FAILED,        // a later start may succeed: a disk may yet be mounted
    DAEMON_MISCONFIGURED, // it will not until a person acts
};

// Logs why it did not start.
enum daemon_end daemon_run(const struct config *config);
