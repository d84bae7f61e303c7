// The operations that a person waits for: export, import, backup, restore, rollback and move. They
// follow the rules of volume.h, but never join one another. Descriptors are borrowed until the
// waiter hears.
#pragma once

#include "archive/excerpt.h"
#include "tree/copy_control.h"
#include "volume/volume.h"

// The caller's handle on one operation: zeroed at first, and kept until the waiter hears.
struct transfer {
    // For a progress bar, with control.done_bytes. Both start again with each phase.
    const char *_Atomic phase;   // "copying", "writing", "reading" or "verifying"; NULL at first
    _Atomic int64_t total_bytes; // 0 if it is not known
    struct copy_control control;
    bool spares_kept;    // set it first, and no kept item gives way to the operation
    atomic_bool *cancel; // set it, and the operation fails with -ECANCELED and leaves nothing
    // Describes the file of an excerpt that was written. Valid only while the waiter is told.
    struct json *excerpt;
};

// Running and waiting. Start no more than JOB_TRANSFER_WORKERS at a time.
size_t volumes_transfer_count(const struct volumes *volumes);

struct export_spec {
    enum item_kind kind;
    const char *id;
    int fd;                        // non-blocking
    const struct json *manifest;   // an object, to which `usedBytes` is added
    const struct json *parameters; // as of a snapshot class
    // Reads a volume itself and not a copy, which takes no space. -EBUSY if it is mounted, and
    // -EAGAIN if a mount is asked for meanwhile.
    bool in_place;
    bool is_uncompressed;
    // If set, this path of a snapshot is written in this form, and not the archive.
    const char *excerpt_path;
    enum excerpt_form excerpt_form;
};

// Writes a tar archive of the item's files, or of its disk if it is raw, as they were at one
// instant. After -ENOSPC nothing has been written. No other operation waits for the reader, and the
// archive is whole even if the item is deleted meanwhile.
void item_export(struct volumes *volumes, const struct export_spec *spec, struct transfer *transfer,
                 struct volume_waiter waiter);

// Makes a volume, with no source in its spec, from a non-blocking archive or from a directory. The
// copy of a directory is compared with it; if the volume exists, that is all that is done.
//   -EAGAIN  they differ
void volume_import(struct volumes *volumes, const struct volume_spec *spec, int source_fd,
                   struct transfer *transfer, struct volume_waiter waiter);

// The same from a backup: the process at the other end of the socket is lent the empty volume, and
// fills it (ops/loan.h).
void volume_restore(struct volumes *volumes, const struct volume_spec *spec, int socket_fd,
                    struct transfer *transfer, struct volume_waiter waiter);

struct lend_spec {
    const char *const *volume_ids; // NULL-terminated
    const struct json *parameters; // as of a snapshot class
    // Lends the volumes themselves, which pods may go on writing to. Mounting or unstaging one
    // cancels the loan if that includes an image's filesystem.
    bool in_place;
    int fd; // a socket, as in ops/loan.h
};

// Lends a backup's process a copy of the volumes as of one instant, until that process has read it.
// After -ENOSPC or -EAGAIN nothing has been lent.
void volumes_lend(struct volumes *volumes, const struct lend_spec *spec, struct transfer *transfer,
                  struct volume_waiter waiter);

// Replaces each volume's data with a copy of the snapshot at the same place in the other vector,
// for all of them or none. They keep their ids, sizes and claims, and their old data is kept
// (kept.h). -EBUSY while one is mounted. The vectors are NULL-terminated, and not empty.
void volumes_roll_back(struct volumes *volumes, const char *const *volume_ids,
                       const char *const *snapshot_ids, struct transfer *transfer,
                       struct volume_waiter waiter);

// The phase of a move that has copied the volume, and waits for its pods to stop.
#define MOVE_AWAITS_PODS "waiting for pods"

// Takes the volume and its snapshots to another pool, all or none. They keep their ids. -EEXIST if
// it is there already.
void volume_move(struct volumes *volumes, const char *id, struct pool *target,
                 struct transfer *transfer, struct volume_waiter waiter);
