// The checks that come before a mount, in upstream's order: the share exists, it is valid, and the
// service account may use it. They ask the API server, never a cache.
#pragma once

#include "share/state.h"

enum publish_check_step { PUBLISH_CHECK_SHARE, PUBLISH_CHECK_ACCESS, PUBLISH_CHECK_PASSED };

// Embed one, and set the first three members and `review.user`.
struct publish_check {
    struct shares *shares;
    const char *target; // of the mount that it is for, or NULL
    // `step` is the one that failed, with the code that upstream gives for that. A check that the
    // daemon's stop cuts short ends with UNAVAILABLE. The owner then calls publish_check_end, at
    // once or later.
    void (*done)(struct publish_check *publish_check, enum publish_check_step step,
                 enum grpc_code code, const char *message);

    struct list_link link;
    struct review review;
    struct kube_call *call; // the owner may use it, and the review, for questions of its own
    struct share *share;    // once it has been read
};

void publish_check_start(struct publish_check *publish_check);
void publish_check_end(struct publish_check *publish_check);
// Runs `done` for each that has not ended, whose owner must then end it at once.
void publish_checks_stop(struct shares *shares);
