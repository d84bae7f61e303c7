// Many objects with one sort of trouble, as one condition that names the first few.
#pragma once

#include "base/buf.h"
#include "base/condition.h"

// A zeroed one is empty.
struct findings {
    struct buf text;
    char *last_remedy; // not yet in `text`
    unsigned count;
};

// Copies both. `remedy` may be NULL.
void findings_add(struct findings *findings, const char *message, const char *remedy);
// Adds the condition unless there are none, and frees the findings.
void findings_report(struct findings *findings, struct list *conditions, struct arena *arena,
                     enum condition_level level, const char *type, const char *reason);
