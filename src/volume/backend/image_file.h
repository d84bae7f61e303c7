// Image files, and where they are mounted. These block.
#pragma once

#include "host/block/loop_device.h"
#include "host/mount/mount_table.h"
#include "store/record.h"

// Images are whole numbers of these.
enum { IMAGE_BLOCK_BYTES = 4096 };
// Pods get this folder of an image's filesystem, and so never see lost+found.
#define IMAGE_CONTENT "data"

// Call on an item's folder before its image is made in it.
void image_prepare_folder(int item_fd);
// Makes the image as large as its record says, with every block allocated, and flushes it. If it is
// larger already, corrects the record. After -ENOSPC its size is as before.
int image_allocate(int image_fd, struct record *volume, struct err *err);
// Whether it was copied by reflink.
bool image_shares_blocks(int image_fd);

// Opens IMAGE_CONTENT of the filesystem mounted at `path`, making it the first time. -EUCLEAN if it
// is missing from a filesystem that holds anything else.
int image_open_content(const char *path, struct err *err);
// The mounts of the image's filesystem, or of its devices' nodes if it is raw; NULL-terminated.
int image_find_mounts(int image_fd, bool block, struct arena *arena,
                      const struct mount_entry ***ret, struct err *err);
