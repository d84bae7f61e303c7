// What a claim and its class say about backups, read from a record's description. Pure.
#pragma once

#include "codec/json.h"

// The strings are NULL where nothing applies.
struct backup_policy {
    const char *why_skipped;
    const char *mistake;         // in an annotation, which is then ignored
    const char *const *excluded; // as in struct sorted_walk
    const char *group, *max_pause;
    bool takes_best_effort; // rather than no backup
    bool never_pauses;      // its class has `consistency: best-effort`
};

// Each of the claim's annotations overrides the class's. `description` may be NULL.
struct backup_policy backup_policy_of(struct arena *arena, const struct json *description,
                                      bool is_disposable);
