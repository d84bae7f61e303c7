// What is wrong with a volume or snapshot, and how full a volume is, as last seen. On the loop.
#pragma once

#include "volume/volume.h"

// The gravest first. An item shows only its gravest.
enum fault {
    FAULT_NONE,
    FAULT_DATA_MISSING,
    FAULT_UNREADABLE,
    FAULT_CUT_SHORT,
    FAULT_STOPPED,
    FAULT_READ_ONLY,
    FAULT_NOT_GROWN,
    FAULT_LOST_QUOTA,
    FAULT_FULL,
    FAULT_NO_INODES,
    FAULT_OVER_SIZE, // a directory that no quota holds back
    FAULTS
};

// Only an item with a fault has one, and an image that was measured while mounted.
struct volume_health {
    enum fault data_fault;     // found by health_check_data
    enum fault measured_fault; // found by the last measurement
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
// lock and walks no folder. `done` runs once, never inside this call.
void health_check_data(struct volumes *volumes, void (*done)(void *context), void *context);

// An image that is smaller than this has been cut short. For any thread.
int64_t health_least_image_bytes(const struct record *record);
// -EUCLEAN for an image that has been cut short. Copying or growing it would fill it up with zeros,
// and so hide the damage. For any thread.
int health_require_whole(const struct record *record, int data_fd, struct err *err);

struct item;
// For the files of volume/: the item's health, which is made if it has none.
struct volume_health *health_of(struct item *item);
