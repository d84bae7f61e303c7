// What the daemon tells a person: the methods of the control socket. Their results are what
// --json prints, so a field that has been released keeps its name and meaning.
#pragma once

#include <sys/stat.h>

#include "apply/applier.h"
#include "control/server.h"
#include "controllers/controllers.h"
#include "daemon/rpc/export_log.h"
#include "daemon/rpc/host_health.h"
#include "hostpath/hostpath.h"
#include "share/share.h"
#include "volume/survey.h"

// The running parts, which the daemon owns.
struct admin {
    const char *node_name, *state_dir, *kubelet_dir;
    bool awaits_kubelet_dir; // it does not exist, and the CSI sockets are elsewhere for now
    struct stat state_dir_at_start;
    const char *kubeconfig;      // NULL unless it is configured
    const char *metrics_problem; // why metricsAddress is not served, or NULL
    struct kube_client *client;
    struct controllers *controllers;
    struct applier *applier; // NULL with `apply: false`
    struct volumes *volumes; // NULL with `hostpath: false`, as are the next two
    struct export_log *exports;
    struct hostpath *hostpath;
    const struct json *backup;        // the configuration's mapping, or NULL
    struct backup_scheduler *backups; // NULL without that, or without a store
    struct shares *shares;
    struct host_health *host_health;
};

// Their context is a struct admin.
extern const struct control_method admin_methods[];

// Refreshes the measurements that the status and the metrics report, and waits briefly for them.
// `done` runs once, perhaps inside this call.
void admin_refresh(const struct admin *admin, void (*done)(void *context), void *context);
struct json *admin_status(const struct admin *admin, struct arena *arena);
// The status to print when the daemon cannot be reached: only `healthy`, `working` and
// `conditions`.
struct json *admin_status_unreachable(struct arena *arena, const char *why);
// {"volumes": [...]} or {"snapshots": [...]}, sorted by id. Needs admin->volumes.
struct json *admin_list(const struct admin *admin, enum item_kind kind, struct arena *arena);
// The same of the kept items, in the order of their deletion.
struct json *admin_list_kept(const struct admin *admin, enum item_kind kind, struct arena *arena);
// NULL unless the item is a member of a group snapshot.
struct json *admin_describe_group(const struct record *item, struct arena *arena);
// One item of such a list; a volume with its "snapshots".
struct json *admin_show(const struct admin *admin, const struct record *record,
                        struct arena *arena);
// {"metrics": [{"name", "type", "help", "samples": [{"suffix", "labels", "value"}]}]}
struct json *admin_metrics(const struct admin *admin, struct arena *arena);
// Such a document in Prometheus' text format.
void admin_write_metrics(struct buf *out, const struct json *document);
