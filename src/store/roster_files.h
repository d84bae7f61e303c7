// The default store's directory of rosters: one JSON file for each other pool that the node has
// had. volume/roster.h says what they are for. These block.
#pragma once

#include "codec/json.h"

// The names of those pools, NULL-terminated. `store_fd` is the default store's directory.
int roster_files_list(int store_fd, struct arena *arena, const char ***ret_names, struct err *err);
int roster_file_read(int store_fd, const char *name, struct arena *arena, struct json **ret,
                     struct err *err);
// Atomic and durable. With `text` NULL it removes the file.
int roster_file_write(int store_fd, const char *name, const char *text, struct err *err);

// Beside each other in the directory of a pool in a file.
#define POOL_FILE "pool.img"
#define POOL_MOUNT_POINT "mnt"

// Where a pool's store is. Pure.
const char *pool_store_path(struct arena *arena, const char *path, bool is_in_file);
