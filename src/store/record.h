// What the store knows about one volume or snapshot.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"

enum item_kind { ITEM_VOLUME, ITEM_SNAPSHOT };
enum { ITEM_KINDS = 2 };

// What the store has to know about a type of volume. Each is part of a back end in volume/backend/.
struct volume_type {
    // The record's "type", and the class parameter of that name. Two types may share a name if they
    // differ in `block`.
    const char *name;
    bool block;          // its volume mode is Block: pods get a device, and not a directory
    bool is_file;        // the item's data is a regular file, and not a directory
    bool has_filesystem; // of its own, which the record's `fs_type` names
};

// NULL if there is no such type. `name` may be NULL.
typedef const struct volume_type *volume_type_finder(const char *name, bool block);

// The claim or VolumeSnapshot that an item serves. To the store these are plain labels, and
// any of them may be NULL.
struct record_owner {
    const char *namespace, *name, *uid, *class_name;
    unsigned access_modes; // a claim's; see store/access_modes.h
};

struct record {
    enum item_kind kind;
    const char *id; // its directory's name and its CSI handle
    const struct volume_type *type;
    bool block;          // the volume mode, as in its type
    const char *fs_type; // if its type has a filesystem
    int64_t bytes;       // a volume's size; the least size to restore a snapshot into
    int64_t created_ns;
    int64_t sequence;         // puts a store's items in order; 0 if an older release made the item
    int64_t assumed_sequence; // for such a snapshot; volume/sequence.c keeps it, not the record
    const char *source_id;    // a snapshot's volume; what a volume was restored or cloned from
    enum item_kind source_kind;
    const char *origin_id; // for a copy of a copy: the first item in that chain
    struct record_owner owner;
    const char *pv_uid;        // the one PersistentVolume whose release may erase this volume
    const char *description;   // JSON: the labels and annotations of a volume's claim
    const char *namespace_uid; // tells its owner's namespace from a later one of that name
    const char *keep_deleted;  // the class parameter keepDeleted, if it was set
    // Of a member of a group snapshot: the group's CSI handle, its object's name, and its size.
    const char *group_id, *group_name;
    int64_t group_size;
    int64_t exchange_id; // see store/moves.c
    // Made by Orlop's provisioner, and has had neither a PersistentVolume nor a mount.
    bool provisional;
    // Its claim was deleted on purpose, so a new claim of that name is not missing it.
    bool released;
    bool retained;   // its object was last seen with policy Retain, which adoption then keeps
    bool disposable; // its claim belongs to a pod or is a read-only copy: deletion keeps nothing
    bool ephemeral;  // an inline volume, which goes with its pod

    int64_t expanding_to_bytes; // an expansion that has begun and not finished; else 0
    int64_t image_bytes;        // read it with record_stored_bytes; 0 in an older release's record
    int64_t filesystem_bytes;   // the `bytes` that the filesystem inside is known to have grown to
    int64_t shared_bytes;       // what an image that was copied by reflink may yet take; else 0
    int64_t available_bytes;    // in the store, when a snapshot was taken; 0 if that is not known
    bool limited;               // a directory that was given a quota
    uint32_t project_id;        // of that quota, on XFS and ext4
};

// "volume" or "snapshot"
const char *item_kind_name(enum item_kind kind);

// The size, counting an unfinished expansion.
int64_t record_most_bytes(const struct record *record);
// What the item takes of the store when it is full. For an image that is the file's size, which
// includes its filesystem's overhead.
int64_t record_stored_bytes(const struct record *record);
// Above 0 if `a` was made after `b`, whatever the clock said at the time; below 0 if before.
int record_compare_age(const struct record *a, const struct record *b);
// The item's `sequence` or `assumed_sequence`. Items that share one are in the order of their
// times.
int64_t record_sequence(const struct record *record);
// The ids of NULL-terminated records, as such a vector.
const char **records_ids(struct arena *arena, const struct record *const *records);
// A copy with all its strings in one allocation, for free().
struct record *record_duplicate(const struct record *record);
struct record record_copy(struct arena *arena, const struct record *record);
struct record_owner record_owner_copy(struct arena *arena, const struct record_owner *owner);
// The first item in the chain of copies that led to this one; NULL if it is no copy.
const char *record_origin(const struct record *record);
