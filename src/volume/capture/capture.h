// Copying the data of one or more items as they were at one instant: the heart of snapshots, clones
// and restores. It blocks, on a worker. It knows nothing of records or of the store, and finds the
// sources' users by itself, in the mount table.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/err.h"
#include "tree/copy_control.h"

enum consistency {
    CONSISTENCY_CRASH,       // as after a power cut, or the copy fails
    CONSISTENCY_BEST_EFFORT, // pauses nothing, and takes what it finds
};

// How one sort of data is copied; see capture_method.h. A back end chooses among these.
struct capture_method;
extern const struct capture_method capture_directory, capture_subvolume, capture_filesystem_image,
    capture_raw_image;

// One source and its copy. All descriptors are borrowed, open for reading, and not O_PATH.
struct capture_member {
    const struct capture_method *method;
    int source_fd; // the source's data: a directory, or an image file

    // The copy is `target_name` in this directory. For an image or a
    // btrfs subvolume the name is free. Otherwise it is an empty directory already, perhaps with a
    // quota, which takes on the owner, mode, times and attributes of the source.
    int target_parent_fd;
    const char *target_name;

    // The data of the volume's newest snapshot, or -1. Set only when the copy is a snapshot too, so
    // files that have not changed may be hard links to that one's.
    int previous_fd;
    // For such a copy of a volume in its own pool, the store's `opening_id`; otherwise 0. A
    // directory's snapshot then leaves a ledger beside its data, which spares the next from reading
    // unchanged files.
    uint64_t ledger_key;

    bool drop_selinux_labels; // when the copy is a volume
    int64_t budget_bytes;     // -ENOSPC rather than take more of the filesystem than this
    struct shared_spending shared;

    // Optional. Called at the instant that the copy shows; of several calls the last one counts. A
    // copy that need not be consistent has no such instant, and calls this as it starts.
    void (*note_instant)(void *instant_context);
    void *instant_context;
};

struct capture {
    const struct capture_member *members;
    size_t count;
    // False for snapshots, which nobody writes to: one pass, and no pause.
    bool sources_are_live;
    enum consistency consistency;
    int64_t max_pause_ms;      // for all members together
    const char *runtime_dir;   // for host/pause/pause.h
    const atomic_bool *cancel; // -ECANCELED soon after it is set

    // Needed for live sources. Between hold and release no mount of any source is made or undone,
    // their loop devices stay as they are, and none grows. Hold waits for such a change that is
    // under way. Calls do not nest, and the mounts are released before capture_data returns.
    int (*hold_mounts)(void *context, struct err *err);
    void (*release_mounts)(void *context);
    // Optional, for a move: the copy of the one member follows its source, and pauses nothing. This
    // is called after each pass. It returns 0 for another pass, and 1 once the source is unmounted
    // and will stay so. The mounts are then never asked for.
    int (*await_unmount)(void *context, struct err *err);
    void *context;
    _Atomic int64_t *progress; // optional: counts the bytes that are done
};

struct capture_result {
    int64_t paused_ms; // 0 if nothing had to be paused
};

// On success every copy is complete and flushed, though not its entry in `target_parent_fd`. An
// image may come out sparse; the caller allocates the rest if it is to be a volume. After a failure
// the caller removes all the copies. -EAGAIN, with the reason and the remedy: no consistent copy
// could be had. Whatever happens, nothing is paused or frozen on return. A failure that can be
// foreseen, -ENOSPC included, comes before that member's data is written.
int capture_data(const struct capture *capture, struct capture_result *ret, struct err *err);

// The bytes that a snapshot of the source would book now, found without writing anything:
//   a btrfs subvolume          nothing
//   a directory                a little for each name, and without reflinks the data of the files
//                              that differ from the previous snapshot's, which it reads to tell
//   an image, with reflinks    its whole size, which rewriting it would take; overcommit waives it
//   an image, without          the blocks that were ever written
// `previous_fd` and `ledger_key` are as in a member, and `cancel` may be NULL. Returns the bytes,
// or a negative errno: -EAGAIN if no amount of space would let the snapshot succeed, since the
// volume holds a mount or a subvolume.
int64_t capture_measure(const struct capture_method *method, int source_fd, int previous_fd,
                        uint64_t ledger_key, bool reflinks, const atomic_bool *cancel,
                        struct err *err);
