// A back end is all that differs between types of volume: how the data is made, copied, mounted,
// grown and measured. The operations call through this structure and never ask which type a volume
// is; tools/check_layers.py checks that. table.h lists the back ends.
#pragma once

#include "host/block/loop_device.h"
#include "host/mount/mount_options.h"
#include "host/mount/mount_table.h"
#include "volume/capture/capture.h"
#include "volume/health.h"
#include "volume/operation.h"

struct build;

// An item whose data is being made, as ITEM_DATA in a draft.
struct new_item {
    struct operation *operation;
    struct booking *booking; // with the pool that it is made in
    struct record *record;   // not stored yet, so the back end may change it
    int draft_fd;
    int source_fd;                       // the data that it is a copy of, or -1
    const struct capture_method *method; // of that copy
    // Optional, for a volume without a source: imports data into what finish_data has made.
    int (*fill)(struct operation *operation, const struct build *build, int data_fd,
                struct err *err);
    const struct build *build;
};

// One look at how full a volume is.
struct measurement {
    struct operation operation;
    const char *path;          // where the volume must be mounted, or NULL
    bool walk;                 // the remembered figures are too old
    struct volume_usage usage; // the remembered figures at first
    bool found;                // `usage` has fresh figures
    enum fault fault;          // one of those that only a measurement finds
};

#define measurement_report(measurement, ...)                                                       \
    snprintf((measurement)->usage.problem, sizeof(measurement)->usage.problem, __VA_ARGS__)
// The -ENOENT for a volume that is not mounted at the measurement's path.
int measurement_refuse_path(const struct measurement *measurement, struct err *err);

// What pods see of an item, opened for an export or an import: a directory or, in the volume mode
// Block, a disk.
struct item_data {
    int fd; // negative for a filesystem that has never been mounted, unless it is opened to write
    int mount_fd;
    struct loop_device device;
};

enum item_data_access {
    ITEM_DATA_READ_UNTOUCHED, // fails if a filesystem's journal has to be replayed
    ITEM_DATA_READ,
    ITEM_DATA_READ_LIVE, // the same, but a filesystem that is mounted is read through that mount
    ITEM_DATA_WRITE,
};

// `data_fd` is always the item's open ITEM_DATA.
struct backend {
    struct volume_type type;

    // Whether a volume takes all its space when it is made, and can never take more. Otherwise it
    // takes the pool's space as pods write: the rest is owed to it, and its usage is measured.
    bool is_preallocated;
    // Whether a snapshot may hard-link the files that are the same in the one before.
    bool links_to_previous;
    // Whether loop devices are attached to its data.
    bool uses_loop_devices;

    // These are pure, and run on the loop.

    // For messages, with its article: "a directory".
    const char *(*describe)(const struct record *record);
    int64_t size_unit; // sizes are rounded up to whole numbers of this
    // Optional. What a preallocated volume of `bytes` takes, if that is more than `bytes`.
    int64_t (*allocation_for)(const struct record *volume, int64_t bytes);
    // Optional. Whether a claim of `bytes` may take a copy of the item, which is larger than that.
    bool (*holds_larger_copy)(int64_t bytes, const struct record *source);
    // Optional, for data that is a file. If the file is smaller than this, it has been cut short.
    int64_t (*least_file_bytes)(const struct record *record);

    // These block, and run on a worker. All may be repeated after a crash.

    // A new item is made in three steps: begin_data, the capture of its source if it has one, and
    // finish_data. By then the data must be flushed, except for a volume's top directory.
    int (*begin_data)(const struct new_item *item, struct err *err);
    // `target_fd` is in the mount that the copy goes to, or -1 for any other.
    const struct capture_method *(*capture_method)(int source_fd, int target_fd);
    int (*finish_data)(const struct new_item *item, struct err *err);
    // Brings the data to the size in `volume`, a record that is not stored yet.
    int (*grow)(struct operation *operation, struct record *volume, int data_fd, struct err *err);

    // Optional. What is done once for all of a volume's pods. It may update the operation's record.
    int (*stage)(struct operation *operation, int data_fd, const struct mount_spec *spec,
                 const struct mount_options *options, struct err *err);
    // Optional. Undoes that, and succeeds if it was not done.
    int (*unstage)(struct operation *operation, const char *staging_path, struct err *err);
    // Returns a descriptor of the directory or device node that is bound into a pod.
    int (*open_for_pod)(int data_fd, const char *staging_path, bool read_only, struct err *err);
    // Everywhere that the volume or a part of it is mounted; NULL-terminated.
    int (*find_mounts)(int data_fd, struct arena *arena, const struct mount_entry ***ret,
                       struct err *err);

    int (*measure)(struct measurement *measurement, int data_fd, struct err *err);
    // Optional. True only if it is certain that the volume holds nothing that a pod wrote.
    bool (*is_blank)(const struct record *volume, int data_fd);
    // Optional, where what pods see is not the data itself.
    int (*open_contents)(const struct record *record, int data_fd, enum item_data_access access,
                         struct item_data *ret, struct err *err);
};

static inline const struct backend *backend_of(const struct record *record)
{
    return CONTAINER_OF(record->type, const struct backend, type);
}

// For the store.
volume_type_finder backend_find_type;
// Whether a class may name this type.
bool backend_exists(const char *name);
// For messages: `"directory" or "image"`.
const char *backend_names(struct arena *arena);
// Sets the record's `type` and `block`. `name` may be NULL: a filesystem volume then follows
// `model`, its source or the volume that exists, which may be NULL too. -EINVAL if the type does
// not have that volume mode.
int backend_choose(const char *name, bool block, const struct record *model, struct record *record,
                   struct err *err);
// Whether the two have the same type, volume mode and filesystem.
bool backend_is_same(const struct record *a, const struct record *b);
// Whether `wanted` has to be filled with the files of `source`, since a copy cannot serve as it.
bool backend_needs_conversion(const struct record *source, const struct record *wanted);
// Whether `wanted` can be made from `source`, in one way or the other.
bool backend_can_become(const struct record *source, const struct record *wanted);

#define ITEM_DATA_NONE ((struct item_data){-1, -1, LOOP_DEVICE_NONE})
// Blocks. Close it after a failure too.
int item_data_open(const struct record *record, int data_fd, enum item_data_access access,
                   struct item_data *ret, struct err *err);
void item_data_close(struct item_data *content);
#define auto_content __attribute__((cleanup(item_data_close)))
