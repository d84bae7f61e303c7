// The daemon's settings: defaults, then the configuration files, then flags.
// A new key is a member here, a row of `keys` in config.c and a row in docs/configuration.md.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

#include "base/arena.h"
#include "base/err.h"
#include "base/log.h"
#include "codec/json.h"

#define CONFIG_DEFAULT_FILE "/etc/orlop/config.yaml"
#define CONFIG_DEFAULT_STATE_DIR "/var/lib/orlop"
#define CONFIG_DEFAULT_SOCKET "/run/orlop/orlop.sock"
#define CONFIG_MISTAKE_REMEDY "correct it, since the daemon will not start with this configuration"

enum { CONFIG_LONGEST_NODE_NAME = 253 };

enum config_mode { CONFIG_AUTO, CONFIG_ON, CONFIG_OFF };

struct config_share {
    int64_t bytes; // negative when `percent` counts instead
    int percent;
};

static inline int64_t config_share_bytes(const struct config_share *share, int64_t total_bytes)
{
    return share->bytes >= 0 ? share->bytes : total_bytes / 100 * share->percent;
}

#define CONFIG_DEFAULT_POOL "default"

enum { CONFIG_MOST_POOLS = 16 };

struct config_pool {
    const char *name, *path;
    struct config_share reserve;
    bool has_reserve;
    int64_t file_bytes; // 0 unless it is a pool in a file
};

// Those besides CONFIG_DEFAULT_POOL.
struct config_pools {
    struct config_pool *each;
    size_t count;
};

// What to apply; src/apply/ checks the names. Members are NULL unless set.
struct config_bundles {
    const char *platform;
    const char *const *names, *const *manifest_dirs; // NULL-terminated
    // An array with one {BUNDLE: {NAME: VALUE}} for each file, whose path is its `key`, or "" for
    // the command line. Later ones win.
    struct json *values;
    struct json *images; // {NAME: REFERENCE}
    const char *image_references, *registry_mirror;
    const char *http_proxy, *https_proxy, *no_proxy, *ca_bundle;
};

// Paths are absolute, with no final slash.
struct config {
    const char *file;                                 // as it was named, or NULL
    const char *kubeconfig, *node_name, *kubelet_dir; // NULL: detected, see distros.h
    const char *state_dir, *socket;
    enum log_level log_level;
    bool apply;
    bool hostpath;
    enum config_mode snapshot_controller;
    struct config_share reserve;
    struct config_pools pools;
    const char *default_pool;       // of the classes that name none; NULL for CONFIG_DEFAULT_POOL
    const char *default_pool_place; // FILE:LINE, since only the last file shows a mistake in it
    bool overcommit;
    int64_t keep_deleted_ms;
    enum config_mode shared_resource;
    bool auto_adopt;
    const char *metrics_address; // NULL serves none
    struct json *backup;         // the mapping that backup.h reads, or NULL
    struct config_bundles bundles;
};

// Reads `path`, and then in order of name the *.yaml and *.yml files of the directory that has ".d"
// in place of its extension. NULL means CONFIG_DEFAULT_FILE, which alone may be missing.
// Errors start with "FILE:LINE: KEY: ". Strings live in the arena.
int config_load(struct arena *arena, const char *path, struct config *ret, struct err *err);
// For commands that must work whatever the files hold. It takes every setting that can be read, and
// leaves the first mistake in `mistake`, whose code is otherwise 0. It fails only if `path` is
// missing.
int config_load_leniently(struct arena *arena, const char *path, struct config *ret,
                          struct err *mistake);
// Overrides one key from the command line, where a path may be relative. Errors start with the
// flag, which is given without its dashes.
int config_override(struct arena *arena, struct config *config, const char *key, const char *flag,
                    const char *text, struct err *err);
// The paths of a directory's YAML files, sorted and NULL-terminated; none if the directory is
// missing.
int config_drop_ins(struct arena *arena, const char *directory, const char ***ret_paths,
                    struct err *err);
// NULL if the text may name a pool in `pools`; else what is wrong with it.
const char *config_check_pool_name(const char *text);
// "127.0.0.1:9817" or "[::1]:9817"
bool config_parse_address(const char *text, struct sockaddr_storage *ret);
