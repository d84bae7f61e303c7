// Copying one item's data into a new item: the heart of snapshots, clones and restores. Blocks, on
// a worker. It knows nothing of records or of the store, and finds the source's users by itself, in
// the mount table.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/err.h"
#include "store/record.h"
#include "tree/copy_control.h"

enum consistency {
    CONSISTENCY_CRASH,       // as after a power cut, or the copy fails
    CONSISTENCY_BEST_EFFORT, // pauses nothing, and takes what it finds
};

// All descriptors are borrowed, open for reading, and not O_PATH.
struct capture {
    enum volume_type type;
    bool block;    // a raw image, with no filesystem to freeze
    int source_fd; // the source's data: a folder, or an image file
    // False for a snapshot, which nobody writes to: one pass, and no pause.
    bool source_is_live;

    // The copy is `target_name` in this folder, on the source's filesystem. For an image or a btrfs
    // subvolume the name is free. For any other folder it is an empty folder already, perhaps with
    // a quota, which takes on the owner, mode, times and attributes of the source.
    int target_parent_fd;
    const char *target_name;

    // The data of the volume's newest snapshot, or -1. Set only when the copy is a snapshot too, so
    // files that have not changed may be hard links to that one's.
    int previous_fd;

    enum consistency consistency;
    int64_t max_pause_ms;
    const char *runtime_dir;  // for host/pause/pause.h
    bool drop_selinux_labels; // when the copy is a volume
    int64_t budget_bytes;     // -ENOSPC rather than take more of the filesystem than this
    struct shared_spending shared;
    const atomic_bool *cancel; // -ECANCELED soon after it is set

    // Set for a live source. Between hold and release no mount of the source is made or undone, its
    // loop devices stay as they are, and it does not grow. Hold waits for such a change that is
    // under way. Calls do not nest; release before returning.
    void (*hold_mounts)(void *context);
    void (*release_mounts)(void *context);
    void *context;

    // Optional. Called at the instant that the copy shows; of several calls the last one counts. A
    // copy that need not be consistent has no such instant, and calls this as it starts.
    void (*note_instant)(void *instant_context);
    void *instant_context;
};

struct capture_result {
    int64_t paused_ms; // 0 if nothing had to be paused
};

// On success the copy is complete and flushed, though not its entry in `target_parent_fd`. An image
// may come out sparse; the caller allocates the rest if it is to be a volume. After a failure the
// caller removes what was made. -EAGAIN, with the reason and the remedy: no consistent copy could
// be had. Whatever happens, nothing is paused or frozen on return. What can be told to fail,
// -ENOSPC included, fails before any data is written.
int capture_data(const struct capture *capture, struct capture_result *ret, struct err *err);
