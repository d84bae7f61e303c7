// The conditions that tell of a sick host. A worker looks at the store's disk and the configuration
// for whoever asks, and writes nothing. Belongs to the loop thread.
#pragma once

#include <sys/stat.h>
#include <uv.h>

#include "base/condition.h"

struct host_health;

// Borrows all three. `state_dir` is NULL for a daemon without a store, `identity` is that
// directory's at the start, and `config_file` is NULL unless it was named.
struct host_health *host_health_new(uv_loop_t *loop, const char *state_dir,
                                    const struct stat *identity, const char *config_file);
// `done` runs once, perhaps inside this call: after a check that began after this call, or when the
// running one is overdue.
void host_health_refresh(struct host_health *health, void (*done)(void *context), void *context);
// Adds a condition for each fault that the last check found, and nothing on a healthy host.
void host_health_report(const struct host_health *health, struct arena *arena,
                        struct list *conditions);
// Runs the callbacks that are still due.
void host_health_stop(struct host_health *health);
// Once the loop has run dry.
void host_health_free(struct host_health *health);

// Appends the conditions for a set of enum filesystem_fault, of the store at `path`.
void host_health_report_faults(const char *path, unsigned faults, struct arena *arena,
                               struct list *conditions);
