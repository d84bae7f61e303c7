// Where a repository's files are: a directory, restic's REST server or S3. All calls block, and try
// again while a failure may pass. Their errors name the target and the remedy:
//   -ENOENT  no such file      -EACCES  refused      -ENOSPC  full
//   -EFBIG   past a limit      -EBADMSG  a file that is shorter than was asked for
#pragma once

#include "base/arena.h"
#include "base/err.h"
#include "base/spool.h"
#include "codec/json.h"
#include "crypto/sha256.h"

enum file_type { FILE_CONFIG, FILE_KEY, FILE_LOCK, FILE_SNAPSHOT, FILE_INDEX, FILE_PACK };

// Every file but the config is named by the SHA-256 of its bytes.
struct file_name {
    enum file_type type;
    struct digest id;
};

struct listed_file {
    struct digest id;
    int64_t size;
};

enum { TARGET_MOST_FILES = 4 * 1000 * 1000 }; // of one type

struct target_options {
    const char *address;
    const struct json *credentials; // the members of the credentials file
    const char *ca_file, *proxy;    // may be NULL
    bool may_create;
};

struct target {
    const struct target_type *type;
    const char *address;
    int directory_fd; // 0 unless it is a directory
    bool has_answered;
    int64_t clock_lead_ns; // of the server's clock over this machine's
};

struct target_type {
    // Makes the place for a repository, where that takes a step of its own.
    int (*create)(struct target *target, struct err *err);
    // Stores the whole file durably, or nothing. The config is never replaced: -EEXIST.
    int (*put)(struct target *target, const struct file_name *name, struct span bytes,
               struct err *err);
    // Adds `size` bytes from `offset` on to `out`. With a negative `offset`, it adds the whole
    // file, which may have `size` bytes at most.
    int (*get)(struct target *target, const struct file_name *name, int64_t offset, int64_t size,
               struct spool *out, struct err *err);
    int64_t (*size)(struct target *target, const struct file_name *name, struct err *err);
    // Succeeds if there is no such file.
    int (*remove)(struct target *target, const struct file_name *name, struct err *err);
    // Adds a struct listed_file for each file of the type. It never succeeds with only some.
    int (*list)(struct target *target, enum file_type type, struct spool *out, struct err *err);
    // Optional. Under an exclusive lock: removes what interrupted writes have left.
    void (*sweep)(struct target *target);
    void (*close)(struct target *target);
};

// Contacts nothing yet. The target lives in the arena, and is closed through its type.
int target_open(struct arena *arena, const struct target_options *options, struct target **ret,
                struct err *err);

struct digest digest_of_span(struct span bytes);

// For the files of this directory.

struct file_path {
    char text[96];
};

// "config", "keys/ID", and for a pack "data/XX/ID" if `has_subdirectories`, else "data/ID".
struct file_path target_path_of(const struct file_name *name, bool has_subdirectories);
const char *target_directory_of(enum file_type type);
// Passes over a name that is no id, such as another program's temporary file.
int target_add_listed(struct spool *out, const char *name, int64_t size, struct err *err);

typedef int target_open_fn(struct arena *arena, const char *location,
                           const struct target_options *options, struct target **ret,
                           struct err *err);
target_open_fn directory_target_open, rest_target_open, s3_target_open;
