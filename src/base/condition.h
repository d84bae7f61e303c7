// What one part of the daemon says about its health, for `orlop status`.
#pragma once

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
    const char *message; // a sentence, with the remedy if there is one
    enum condition_level level;
    struct list_link link;
};

// Borrows `type` and `reason`.
void condition_add(struct list *conditions, struct arena *arena, enum condition_level level,
                   const char *type, const char *reason, const char *format, ...) PRINTF(6, 7);
// "ok", "notice" or "problem"
const char *condition_level_name(enum condition_level level);
