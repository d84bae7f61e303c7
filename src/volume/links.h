// The store's links for people: by-claim/NAMESPACE/NAME and by-snapshot/NAMESPACE/NAME lead to an
// item's data. Orlop never reads through them, so they are made in the background and not flushed;
// each start puts them right. These belong to the loop thread.
#pragma once

#include "base/jobs.h"
#include "base/map.h"
#include "store/record.h"

struct volumes;

struct links {
    struct map touched, in_hand; // of struct link, by path; the second is the job's
    struct job job;
    uv_timer_t gather;
    bool running, checks_all;
};

void links_start(struct volumes *volumes, uv_loop_t *loop);
// Once the items are loaded.
void links_check_all(struct volumes *volumes);
// Once `stopping` is set. What is due is still written.
void links_stop(struct volumes *volumes);
// Notes the links that may have to change with an item's record. Either may be NULL.
void links_note_change(struct volumes *volumes, const struct record *before,
                       const struct record *after);
// Brings those up to date, a moment later.
void links_update(struct volumes *volumes);
void links_free(struct volumes *volumes);
