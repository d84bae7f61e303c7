// What one part of the daemon says about its health, for `orlop status`.
#pragma once

#include <stdbool.h>

#include "base/arena.h"
#include "base/list.h"

enum condition_level {
    CONDITION_OK,
    CONDITION_NOTICE,  // worth knowing, but the daemon counts as healthy
    CONDITION_PROBLEM, // unhealthy
};

struct condition {
    const char *type;    // the part, in one word: "Provisioner"
    const char *reason;  // its state, in one word: "Running"
    const char *message; // the state, for a person to read
    // What to do about it. NULL if nothing, or if `message` quotes errors that have their own.
    const char *remedy;
    const char *pool; // that it is about, on a node that has several; else NULL
    enum condition_level level;
    // Fails `orlop status --boot-check`: Orlop itself does not work, and rolling back to the
    // previous OS image might fix that.
    bool blocks_boot;
    struct list_link link;
};

// Both borrow `type` and `reason`, and return the new condition.
struct condition *condition_add(struct list *conditions, struct arena *arena,
                                enum condition_level level, const char *type, const char *reason,
                                const char *format, ...) PRINTF(6, 7);
struct condition *condition_add_with_remedy(struct list *conditions, struct arena *arena,
                                            enum condition_level level, const char *type,
                                            const char *reason, const char *message,
                                            const char *remedy);
// "MESSAGE; REMEDY", or the message alone.
const char *condition_text(struct arena *arena, const char *message, const char *remedy);
// "ok", "notice" or "problem"
const char *condition_level_name(enum condition_level level);
