// What export.c, import.c and rollback.c share.
#pragma once

#include "host/block/loop_device.h"
#include "volume/ops/build.h"
#include "volume/transfer.h"

// On the loop: ties the two together, and starts the operation.
void transfer_start(struct operation *operation, struct transfer *transfer,
                    struct volume_waiter waiter);
void transfer_enter_phase(struct transfer *transfer, const char *phase, int64_t total_bytes);

// The files that pods see. An image's are reached through a mount that is attached nowhere, so it
// shows in no mount table and cannot outlive the daemon.
struct item_data {
    int fd; // negative for an image that has never been mounted, unless it is opened to write
    int mount_fd;
    struct loop_device device;
};

enum item_data_access {
    ITEM_DATA_READ_UNTOUCHED, // fails if the image's journal has to be replayed
    ITEM_DATA_READ,
    ITEM_DATA_WRITE,
};

#define ITEM_DATA_NONE ((struct item_data){-1, -1, LOOP_DEVICE_NONE})
// Blocks. For a raw image, `fd` is the image itself. Close it after a failure too.
int item_data_open(const struct record *record, int data_fd, enum item_data_access access,
                   struct item_data *ret, struct err *err);
void item_data_close(struct item_data *content);
#define auto_content __attribute__((cleanup(item_data_close)))
