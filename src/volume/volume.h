// Every volume operation. CSI, the controllers and the CLI all come through here, on the loop
// thread.
//
// An operation copies its inputs, waits for the locks on the ids it touches, runs on a worker and
// completes once, on the loop, never inside the call that started it. Starting one that is already
// running joins it, and repeating one that has finished succeeds. Success means durable.
//
// The error codes that callers tell apart; any other is an internal failure, worth a retry:
//   -EINVAL  a request that can never work      -ENOENT  no such volume, snapshot or mount
//   -EEXIST  the name is taken by another spec  -ENOSPC  no room
//   -ERANGE  the size does not suit             -EBUSY   mounted, or otherwise in the wrong state
//   -EAGAIN  no consistent copy could be had    -ECANCELED  cancelled, or shutting down
//   -ENOMEDIUM  its pool is absent, or this node has no such pool
#pragma once

#include "base/arena.h"
#include "base/err.h"
#include "base/jobs.h"
#include "codec/json.h"
#include "config/config.h"
#include "store/record.h"

struct volumes;
struct pool; // see pool.h

struct volumes_options {
    const char *state_dir;
    // Outside the store and kept across boots. It remembers that a store exists, so that a missing
    // data disk is not taken for a first boot.
    const char *marker_dir;
    const char *runtime_dir;     // gone after a boot; pauses are noted here
    struct config_share reserve; // kept free for the host
    struct config_pools pools;   // borrowed
    const char *home_pool;       // for classes that name none; NULL for the pool default
    bool overcommit;
    int64_t keep_deleted_ms; // unless an item's class says otherwise
    bool readable_links;     // keeps by-claim/ and by-snapshot/
    bool require_init_mount_namespace;
};

// Blocks. Makes the store at first boot, locks it (-EBUSY if another daemon has it), ends pauses
// and clears what a crash left behind. The records are read afterwards; see loading.h.
int volumes_open(uv_loop_t *loop, struct jobs *jobs, const struct volumes_options *options,
                 struct volumes **ret, struct err *err);
// Cancels long work and closes the handles; every waiter still completes. Mounts stay.
void volumes_stop(struct volumes *volumes);
// The first part of that: answers those who wait for a check, while the other parts still exist.
void volumes_stop_checks(struct volumes *volumes);
// After volumes_stop, once the loop has run dry.
void volumes_free(struct volumes *volumes);

// Sixteen hexadecimal digits, made at first boot.
const char *volumes_store_id(const struct volumes *volumes);

// Records are borrowed, and valid until control returns to the loop.
const struct record *volumes_find(const struct volumes *volumes, enum item_kind kind,
                                  const char *id);
// Sorted by id and NULL-terminated.
const struct record **volumes_list(const struct volumes *volumes, enum item_kind kind,
                                   struct arena *arena);
// The same, of those that pass `keep`. It spares sorting the rest.
const struct record **volumes_select(const struct volumes *volumes, enum item_kind kind,
                                     bool (*keep)(const void *context, const struct record *record),
                                     const void *context, struct arena *arena);
// A volume's snapshots, oldest first and NULL-terminated. The volume itself may be gone.
const struct record **volumes_snapshots_of(const struct volumes *volumes, const char *volume_id,
                                           struct arena *arena);
// Those of them that lie in this pool.
const struct record **pool_snapshots_of(const struct pool *pool, const char *volume_id,
                                        struct arena *arena);
// The last in any pool, or NULL.
const struct record *volumes_newest_snapshot(const struct volumes *volumes, const char *volume_id);
// In no order, and without a copy. Start with *cursor = 0; returns NULL at the end.
// Whether a volume's record names this claim.
bool volumes_serve_claim(const struct volumes *volumes, const char *namespace, const char *name);
const struct record *volumes_next(const struct volumes *volumes, enum item_kind kind,
                                  size_t *cursor);
// Whether an operation on the id is running or waiting.
bool volumes_busy(const struct volumes *volumes, enum item_kind kind, const char *id);
// Also counts operations that only read the item, so false means that a deletion starts at once.
bool volumes_in_use(const struct volumes *volumes, enum item_kind kind, const char *id);
// Asks a running creation to stop; it then fails with -ECANCELED and leaves nothing.
void volumes_cancel(struct volumes *volumes, enum item_kind kind, const char *id);

struct volumes_observer {
    // An item has appeared, changed or gone, or its creation has failed. The id is NULL when the
    // kept items have been measured.
    void (*item_changed)(void *context, enum item_kind kind, const char *id);
    // A pool has come or gone, and its items with it.
    void (*pools_changed)(void *context);
    void *context;
};

// There is one observer; a zeroed one ends that.
void volumes_observe(struct volumes *volumes, struct volumes_observer observer);

// NULL if the record is not in the catalog.
struct pool *volumes_pool_of(const struct volumes *volumes, const struct record *record);
// The pool of that name, or with NULL the one for classes that name none. It may be absent. NULL,
// with -ENOMEDIUM, if the configuration has no such pool.
struct pool *volumes_pool_named(const struct volumes *volumes, const char *name, struct err *err);
// The pool in which a class with these parameters makes volumes; NULL unless it is present.
struct pool *volumes_pool_for(const struct volumes *volumes, const struct json *class_parameters);
// The pool that has the item or the group snapshot, if that pool is not present; else NULL.
const struct pool *volumes_absent_pool_of(const struct volumes *volumes, enum item_kind kind,
                                          const char *id);
// Whether that is so, or a change across pools has yet to settle. Nothing may be concluded about
// such an item.
bool volumes_is_away(const struct volumes *volumes, enum item_kind kind, const char *id);
// -EUCLEAN if an item of that id was set aside as damaged, -ENOMEDIUM if it is away; else 0.
int volumes_refuse_unreadable(const struct volumes *volumes, enum item_kind kind, const char *id,
                              struct err *err);
// An absent pool whose roster is damaged, so that it may have any item that is not found; or NULL.
const struct pool *volumes_unlisted_pool(const struct volumes *volumes);
// The id of the volume that serves the claim NAMESPACE/NAME in a pool that is not present, or NULL.
const char *volumes_absent_claim(const struct volumes *volumes, const char *claim_key,
                                 const char **ret_pool_name);
// All such claims, NULL-terminated.
const char **volumes_absent_claims(const struct volumes *volumes, struct arena *arena);

// A volume's id is its name, where that is safe as a directory name, and else a hash of it.
const char *volume_id_for(struct arena *arena, const char *name);
// A snapshot's id is made the same way, plus "." and the store's id: a VolumeSnapshotContent has
// no node affinity, so its handle has to tell which node serves it.
const char *snapshot_id_for(struct arena *arena, const char *name, const char *store_id);
// The store id within a snapshot id, or NULL if that is no id of Orlop's.
const char *snapshot_store_of(const char *id);

struct volumes_space {
    int64_t total_bytes, free_bytes; // of the filesystem
    int64_t reserve_bytes;           // the largest among the pools on that filesystem
    int64_t promised_bytes;          // to the pool's own volumes
    int64_t owed_bytes;      // what volumes and work in progress there may still take unasked
    int64_t kept_bytes;      // held by deleted items, which give way when it is needed
    int64_t spare_bytes;     // free and kept, less the reserve and what is owed; negative if short
    int64_t available_bytes; // the same, or 0: the largest volume that could be made now
    bool below_reserve;
    bool has_no_room; // not for the smallest volume or snapshot
    // Promises are not counted, and a directory volume of any size can be made while
    // available_bytes is above 0.
    bool overcommit;
};

// The free space in it is as last read, which on an idle node may be long ago; the same goes for
// volumes_largest and volume_check. Operations read it anew before they are admitted. All is 0 for
// a pool that is absent.
struct volumes_space pool_space(const struct pool *pool);
// Reads the free space on a worker. `done` runs once, and inside this call only if the pool is NULL
// or absent.
void pool_refresh_space(struct pool *pool, void (*done)(void *context), void *context);
// Whether that has just been done, or there is nothing to read. A reconciler has it done before it
// decides by the free space.
bool pool_space_is_fresh(const struct pool *pool);
// Starts to read the free space, and to measure the volumes whose usage figures are old. What a pod
// wrote since its volume was measured counts twice, as used and as still owed, so old figures
// understate the room. Call this after volume_check has refused with -ENOSPC or -ERANGE, or
// volumes_largest has returned 0 or too little, and ask again later. Operations that are refused
// call it themselves. It returns at once, and may be called any number of times.
void volumes_measure_stale(struct volumes *volumes);
// What of `owed_bytes` is this item's.
int64_t volumes_owed_to(const struct volumes *volumes, const struct record *record);
// Whether snapshots and clones may share blocks with their volumes, as on XFS and btrfs.
bool pool_shares_blocks(const struct pool *pool);
// Whether the volume took all its space when it was made, as an image does, and its snapshots count
// at their full size. Any other takes space as pods write.
bool volume_is_preallocated(const struct record *volume);
// Whether an operation is taking space that may come back when it ends.
bool pool_is_taking_space(const struct pool *pool);
// The largest volume that a class with these parameters could make now: 0 if not even its smallest
// fits or its pool is not present, and INT64_MAX if overcommit allows any size. Whether mkfs is
// installed is not looked at.
int64_t volumes_largest(const struct volumes *volumes, const struct json *class_parameters);
// The same of the room that the volume's own pool has for it to grow.
int64_t volume_room_to_grow(const struct volumes *volumes, const struct record *volume);
// Why nothing stops a pod from writing past the volume's size, with the remedy; NULL if the limit
// is enforced.
const char *volumes_why_size_unenforced(const struct volumes *volumes, const struct record *volume);
// Whether erased data is still being removed, or kept items measured, so that space is yet to show.
bool pool_is_sweeping(const struct pool *pool);
// Whether the item may exist although it has no record: that is damaged, or the item is away.
bool volumes_is_unreadable(const struct volumes *volumes, enum item_kind kind, const char *id);

// `err` is NULL on success. `record` is NULL on failure, and after an operation that leaves none.
struct volume_waiter {
    void (*done)(void *context, const struct record *record, const struct err *err);
    void *context;
};

struct volume_spec {
    const char *name;
    const struct json *parameters;       // the class's, as an object of strings; may be NULL
    int64_t required_bytes, limit_bytes; // 0 leaves either open
    bool block;
    const char *fs_type;              // may be NULL; else the parameter csi.storage.k8s.io/fstype
    const char *const *mount_options; // only checked here
    const char *source_id;            // may be NULL
    enum item_kind source_kind;
    struct record_owner owner;
    const char *description, *namespace_uid; // as in the record; may be NULL
    bool provisional, disposable;
    bool retained; // its PersistentVolume is to have policy Retain
};

struct snapshot_spec {
    const char *name, *volume_id;
    const struct json *parameters;
    struct record_owner owner;
    bool retained; // its content has policy Retain
};

// What volume_create would refuse at once: parameters, source, size and space. Starts nothing.
int volume_check(const struct volumes *volumes, const struct volume_spec *spec, struct err *err);
void volume_create(struct volumes *volumes, const struct volume_spec *spec,
                   struct volume_waiter waiter);
// Erases it at once. An unknown id succeeds. Waits for copies that are reading the item, but not
// for an export's reader.
void volume_delete(struct volumes *volumes, const char *id, struct volume_waiter waiter);
// The same, but the volume is kept for a while (kept.h), unless it was never of lasting use.
void volume_delete_undoably(struct volumes *volumes, const char *id, struct volume_waiter waiter);
// Only while the record is still provisional once the id is locked; else -EBUSY.
void volume_delete_provisional(struct volumes *volumes, const char *id,
                               struct volume_waiter waiter);
// Does the whole job: a mounted filesystem grows now, an unmounted one at its next mount.
// A size that is already reached succeeds.
void volume_expand(struct volumes *volumes, const char *id, int64_t bytes,
                   struct volume_waiter waiter);
// Notes the volume's claim and PersistentVolume, which ends its being provisional.
void volume_bind(struct volumes *volumes, const char *id, const struct record_owner *owner,
                 const char *pv_uid, struct volume_waiter waiter);
// Notes that its claim was deleted on purpose, until it is next bound. The data stays.
void volume_release(struct volumes *volumes, const char *id, struct volume_waiter waiter);
// AMEND_DESCRIPTION covers `namespace_uid` and `disposable` too.
enum amendment { AMEND_RETAINED, AMEND_DESCRIPTION, AMEND_OWNER };
// Gives the item's record that one member of `wanted`.
void item_amend(struct volumes *volumes, const struct record *wanted, enum amendment what,
                struct volume_waiter waiter);
void snapshot_create(struct volumes *volumes, const struct snapshot_spec *spec,
                     struct volume_waiter waiter);
void snapshot_delete(struct volumes *volumes, const char *id, struct volume_waiter waiter);
// All of them or none. `ids` is NULL-terminated, and not empty.
void snapshots_delete_undoably(struct volumes *volumes, const char *const *ids,
                               struct volume_waiter waiter);
// A schedule is about to delete the snapshot's object, so it need not be kept. Returns at once.
void snapshot_note_pruned(struct volumes *volumes, const char *id);

struct mount_spec {
    const char *volume_id;
    const char *staging_path; // NULL for an inline volume
    const char *target_path;  // NULL when staging
    bool block, read_only;
    bool pod_is_reader; // the kubelet also tells the container runtime to mount it read-only
    bool single_target; // a second target is -EBUSY
    const char *const *options;
    // Set for an inline volume, which publishing makes and unpublishing deletes: the attributes
    // that the pod's author wrote, without the kubelet's own, and the pod.
    const struct json *inline_attributes;
    const char *inline_fs_type;
    struct record_owner pod;
};

// These consult the real mount table: undoing a mount that is gone succeeds, whatever the id.
void volume_stage(struct volumes *volumes, const struct mount_spec *spec,
                  struct volume_waiter waiter);
void volume_unstage(struct volumes *volumes, const char *id, const char *staging_path,
                    struct volume_waiter waiter);
void volume_publish(struct volumes *volumes, const struct mount_spec *spec,
                    struct volume_waiter waiter);
void volume_unpublish(struct volumes *volumes, const char *id, const char *target_path,
                      struct volume_waiter waiter);

struct volume_usage {
    int64_t total_bytes, used_bytes, available_bytes;
    int64_t total_inodes, used_inodes, available_inodes; // all 0 for raw block
    char problem[256];                                   // empty while the volume is healthy
};

// `path`, unless NULL, must be a place where the volume is mounted; else -ENOENT.
void volume_measure(struct volumes *volumes, const char *id, const char *path,
                    void (*done)(void *context, const struct volume_usage *usage,
                                 const struct err *err),
                    void *context);

struct volume_fill {
    int64_t used_bytes, usable_bytes; // an image's filesystem has less room than the image
};

// As last measured. False before that, and so for raw block and for an image not yet mounted.
bool volume_last_fill(const struct volumes *volumes, const char *id, struct volume_fill *ret);
