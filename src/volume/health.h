// What is wrong with a volume or snapshot, and how full a volume is, as last seen. On the loop.
#pragma once

#include "volume/volume.h"

// The gravest first. An item shows only its gravest.
enum fault {
    FAULT_NONE,
    FAULT_DATA_MISSING,
    FAULT_UNREADABLE,
    FAULT_CUT_SHORT,
    FAULT_UNMOUNTABLE,
    FAULT_STOPPED,
    FAULT_READ_ONLY,
    FAULT_NEEDS_REPAIR,
    FAULT_NOT_GROWN,
    FAULT_LOST_QUOTA,
    FAULT_FULL,
    FAULT_NO_INODES,
    FAULT_OVER_SIZE, // a directory that no quota holds back
    FAULTS
};

// Whether the data itself may be damaged, and not only its size or its limit.
static inline bool health_is_damage(enum fault fault)
{
    return fault != FAULT_NONE && fault <= FAULT_NEEDS_REPAIR;
}

// Only an item with a fault has one, and an image that was measured while mounted.
struct volume_health {
    enum fault data_fault;     // found by health_check_data
    enum fault measured_fault; // found by the last measurement
    bool failed_to_mount;
    // Of an image's filesystem. They hold while the volume's size is `size_bytes`.
    int64_t size_bytes, available_inodes;
};

enum fault health_fault(const struct volumes *volumes, const struct record *record);

struct volume_room {
    int64_t used_bytes, usable_bytes, available_bytes;
    int64_t used_inodes, available_inodes;
};

// volume_last_fill, with what is left. A directory has no more left than the store's filesystem.
bool health_room(const struct volumes *volumes, const struct record *volume,
                 struct volume_room *ret);

// Looks whether every volume's and snapshot's data is there, and every image whole. It waits for no
// lock and walks no directory. `done` runs once, never inside this call.
void health_check_data(struct volumes *volumes, void (*done)(void *context), void *context);

// The same for some volumes and their snapshots. `ids` is NULL-terminated.
void health_check_volumes(struct volumes *volumes, const char *const *ids,
                          void (*done)(void *context), void *context);
// Whether one of the two has looked at the volume within the last second.
bool health_is_fresh(const struct volumes *volumes, const struct record *volume);
// After an attempt to mount an image's filesystem, or once its data has been replaced.
void health_note_mount(struct volumes *volumes, const char *id, bool failed);
// How long the oldest unfinished mount has taken, and of which volume; 0 if there is none.
int64_t health_slowest_mount_ms(const struct volumes *volumes, const char **ret_id);

// -EUCLEAN for an image that is cut short or has lost its superblock. A copy of it could not be
// restored, and growing it would hide the damage behind zeros. For any thread.
int health_require_whole(const struct record *record, int data_fd, struct err *err);

struct item;
// For the files of volume/: the item's health, which is made if it has none.
struct volume_health *health_of(struct item *item);
