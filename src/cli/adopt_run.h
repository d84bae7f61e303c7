// One run of a command that gives items their objects again: adopt, or undelete.
#pragma once

#include "cli/remote.h"
#include "store/record.h"

struct adopt_run {
    struct kube_sync *api;
    const char *socket, *store_id;
    struct record_owner claim; // from --claim
    int64_t timeout_ms;
    // Arrays, but for the item that was named.
    struct json *volumes, *snapshots, *named, *pvs, *contents;
    struct json *results;
    bool failed;
    bool wants_all;      // of the node or of a namespace, so an absent pool makes it fail
    const char *absence; // NULL unless a pool is absent
    const char *success; // the result of an item that was given its objects: "Adopted"
};

// Reads --claim, --timeout, and the flags for the daemon and the API server. Report a failure with
// EXIT_USAGE.
int adopt_run_begin(const struct invocation *invocation, struct arena *arena, struct kube_sync *api,
                    struct adopt_run *ret, struct err *err);
// Reads the items and the objects, once the daemon has caught up with the cluster. `name` may be
// NULL.
int adopt_run_look_around(struct adopt_run *adoption, enum item_kind kind, const char *name,
                          struct err *err);

// Each adds to the results. `outcome` is as tasks/adopt.h returns it.
void adopt_run_note(struct adopt_run *adoption, const char *kind, const struct json *item,
                    const char *key, int outcome, const struct err *err);
int adopt_run_volume(struct adopt_run *adoption, const struct json *item);
enum snapshot_choice {
    SNAPSHOT_IF_ORPHAN,
    SNAPSHOT_EVEN_IF_RETAINED, // its content outlived its VolumeSnapshot
    SNAPSHOT_NAMED,            // the same, and there is a result even if nothing changes
};
void adopt_run_snapshot(struct adopt_run *adoption, const struct json *item,
                        enum snapshot_choice choice);

// Prints the results, and the failures among them.
enum exit_status adopt_run_end(const struct invocation *invocation,
                               const struct adopt_run *adoption);
