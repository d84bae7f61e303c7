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
    bool running, checks_all;
};

// Once the items are loaded.
void links_start(struct volumes *volumes);
// Notes that the link of this record's name may have to change. Takes NULL.
void links_touch(struct volumes *volumes, const struct record *record);
// Brings those up to date.
void links_update(struct volumes *volumes);
void links_free(struct volumes *volumes);
