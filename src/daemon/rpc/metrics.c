// The metrics of docs/metrics.md, as a document and in Prometheus' text format.
#include "daemon/rpc/admin.h"

#include "base/clock.h"
#include "base/str.h"
#include "base/version.h"
#include "daemon/rpc/item_health.h"
#include "volume/activity.h"
#include "volume/health.h"

struct page {
    const struct admin *admin;
    struct arena *arena;
    struct json *metrics, *samples; // `samples` belongs to the metric that was begun last
};

// A gauge that is a number in the status.
struct figure {
    const char *name, *path, *help;
};

static void begin(struct page *page, const char *name, const char *type, const char *help)
{
    struct json *metric =
        json_build(page->arena, "{name: %s, type: %s, help: %s, samples: []}", name, type, help);
    json_append(page->metrics, metric);
    page->samples = json_member(metric, "samples");
}

static struct json *add(struct page *page, const char *suffix, const struct json *labels,
                        int64_t value)
{
    struct json *sample =
        json_build(page->arena, "{suffix: %s, labels: %p, value: %ld}", suffix, labels, value);
    json_append(page->samples, sample);
    return sample;
}

static void gauge(struct page *page, const char *name, const char *help, int64_t value)
{
    begin(page, name, "gauge", help);
    add(page, NULL, NULL, value);
}

static const char *as_seconds(struct arena *arena, int64_t ms)
{
    char *text = arena_printf(arena, "%ld.%03ld", (long)ms / 1000, (long)ms % 1000);
    char *end = text + strlen(text) - 1;
    while (*end == '0')
        *end-- = '\0';
    if (*end == '.')
        *end = '\0';
    return text;
}

// Several conditions may share their labels, and Prometheus takes each set of labels once.
static void add_conditions(struct page *page, const struct json *status)
{
    begin(page, "orlop_condition", "gauge", "A condition that orlop status shows.");
    JSON_FOREACH (condition, json_member(status, "conditions")) {
        const struct json *labels =
            json_build(page->arena, "{type: %p, reason: %p, level: %p, pool: %p}",
                       json_member(condition, "type"), json_member(condition, "reason"),
                       json_member(condition, "level"), json_member(condition, "pool"));
        const struct json *same = json_first(page->samples);
        while (same && !json_equal(json_member(same, "labels"), labels))
            same = same->next;
        if (!same)
            add(page, NULL, labels, 1);
    }
}

static void add_exports(struct page *page, const struct json *status)
{
    static const struct figure figures[] = {
        {"orlop_export_last_run_age_seconds", "ageSeconds", "Time since export-all last ended."},
        {"orlop_export_failed_runs", "failedRuns", "Runs of export-all that failed in a row."},
        {"orlop_export_unprotected_claims", "unprotectedClaims",
         "Claims whose newest snapshot the last export-all did not leave in the directory."},
    };
    for (size_t i = 0; i < ARRAY_LEN(figures); i++) {
        begin(page, figures[i].name, "gauge", figures[i].help);
        JSON_FOREACH (directory, json_member(status, "exports"))
            add(page, NULL,
                json_build(page->arena, "{folder: %p}", json_member(directory, "folder")),
                json_get_int(directory, figures[i].path, 0));
    }
}

static void add_pools(struct page *page, const struct json *pools)
{
    static const struct figure figures[] = {
        {"orlop_pool_size_bytes", "space.totalBytes", "Size of the pool's filesystem."},
        {"orlop_pool_free_bytes", "space.freeBytes", "Free space of the pool's filesystem."},
        {"orlop_pool_reserve_bytes", "space.reserveBytes", "Space that stays free there."},
        {"orlop_pool_promised_bytes", "space.promisedBytes",
         "Space promised to the pool's volumes."},
        {"orlop_pool_available_bytes", "space.availableBytes", "The pool's largest new volume."},
        {"orlop_pool_owed_bytes", "space.owedBytes", "Space that volumes there may still take."},
        {"orlop_pool_short_bytes", "space.shortBytes", "Space that is owed but is not there."},
        {"orlop_pool_kept_bytes", "space.keptBytes", "Space that deleted items there hold."},
        {"orlop_pool_volumes", "volumes", "Volumes in the pool."},
        {"orlop_pool_snapshots", "snapshots", "Snapshots in the pool."},
    };
    begin(page, "orlop_pool_present", "gauge", "Whether the pool can be used.");
    JSON_FOREACH (pool, pools)
        add(page, NULL, json_build(page->arena, "{pool: %p}", json_member(pool, "name")),
            json_member(pool, "space") != NULL);
    for (size_t i = 0; i < ARRAY_LEN(figures); i++) {
        begin(page, figures[i].name, "gauge", figures[i].help);
        JSON_FOREACH (pool, pools)
            if (json_get(pool, figures[i].path))
                add(page, NULL, json_build(page->arena, "{pool: %p}", json_member(pool, "name")),
                    json_get_int(pool, figures[i].path, 0));
    }
}

static struct json *volume_labels(const struct page *page, const struct record *volume)
{
    return json_build(page->arena, "{volume: %s, namespace: %s, persistentvolumeclaim: %s}",
                      volume->id, volume->owner.namespace,
                      volume->ephemeral ? NULL : volume->owner.name);
}

static struct json *backup_labels(const struct page *page, const struct json *claim)
{
    return volume_labels(
        page, volumes_find(page->admin->volumes, ITEM_VOLUME, json_get_string(claim, "volume")));
}

static void add_backups(struct page *page, const struct json *backup)
{
    begin(page, "orlop_backup_last_success_age_seconds", "gauge",
          "Age of the claim's last good backup.");
    JSON_FOREACH (claim, json_member(backup, "claims"))
        if (json_member(claim, "ageSeconds"))
            add(page, NULL, backup_labels(page, claim), json_get_int(claim, "ageSeconds", 0));
    begin(page, "orlop_backup_unprotected", "gauge", "A claim without a recent backup, and why.");
    JSON_FOREACH (claim, json_member(backup, "claims")) {
        struct json *labels = backup_labels(page, claim);
        json_set(labels, "reason", json_copy(page->arena, json_member(claim, "state")));
        if (!str_eq(json_get_string(claim, "state"), "Protected"))
            add(page, NULL, labels, 1);
    }
    if (json_member(backup, "checkAgeSeconds"))
        gauge(page, "orlop_backup_last_check_age_seconds",
              "Time since the repository was last checked.",
              json_get_int(backup, "checkAgeSeconds", 0));
}

static void add_health(struct page *page)
{
    static const struct figure figures[] = {
        {"orlop_store_size_bytes", "space.totalBytes", "Size of the store's filesystem."},
        {"orlop_store_free_bytes", "space.freeBytes", "Free space of the store's filesystem."},
        {"orlop_store_reserve_bytes", "space.reserveBytes", "Space kept free for the host."},
        {"orlop_store_promised_bytes", "space.promisedBytes", "Space promised to volumes."},
        {"orlop_store_available_bytes", "space.availableBytes", "The largest new volume."},
        {"orlop_store_owed_bytes", "space.owedBytes", "Space that volumes may still take."},
        {"orlop_store_short_bytes", "space.shortBytes", "Space that is owed but is not there."},
        {"orlop_store_snapshot_only_bytes", "space.snapshotOnlyBytes",
         "Space that only snapshots hold."},
        {"orlop_store_kept_bytes", "space.keptBytes", "Space that deleted items hold for an undo."},
        {"orlop_kept_items", "store.kept", "Deleted items that can be had back."},
        {"orlop_volumes", "store.volumes", "Volumes in the store."},
        {"orlop_snapshots", "store.snapshots", "Snapshots in the store."},
        {"orlop_orphans", "store.orphans", "Volumes and snapshots that no object names."},
    };
    const struct json *status = admin_status(page->admin, page->arena);
    begin(page, "orlop_build_info", "gauge", "The running version.");
    add(page, NULL, json_build(page->arena, "{version: %s}", ORLOP_VERSION), 1);
    gauge(page, "orlop_healthy", "Whether orlop status finds no problem.",
          json_get_bool(status, "healthy"));
    gauge(page, "orlop_api_connected", "Whether the API server is connected.",
          kube_client_state(page->admin->client) == KUBE_CONNECTED);
    add_conditions(page, status);
    for (size_t i = 0; i < ARRAY_LEN(figures); i++)
        if (json_get(status, figures[i].path))
            gauge(page, figures[i].name, figures[i].help, json_get_int(status, figures[i].path, 0));
    if (json_member(status, "store")) {
        begin(page, "orlop_kept_items_given_up_total", "counter",
              "Deleted items that were erased early.");
        add(page, NULL, NULL, json_get_int(status, "store.keptGivenUp", 0));
        add_pools(page, json_member(status, "pools"));
    }
    if (json_member(status, "exports"))
        add_exports(page, status);
    if (json_member(status, "backup"))
        add_backups(page, json_member(status, "backup"));
}

static void add_room(struct page *page, const struct record *const *volumes)
{
    static const struct {
        const char *name, *help;
        size_t offset;
    } figures[] = {
        {"orlop_volume_used_bytes", "What the volume holds.",
         offsetof(struct volume_room, used_bytes)},
        {"orlop_volume_usable_bytes", "What the volume can hold.",
         offsetof(struct volume_room, usable_bytes)},
        {"orlop_volume_available_bytes", "What can still be written to the volume.",
         offsetof(struct volume_room, available_bytes)},
        {"orlop_volume_used_inodes", "Files and directories in the volume.",
         offsetof(struct volume_room, used_inodes)},
        {"orlop_volume_available_inodes",
         "Files and directories that can still be made in the volume.",
         offsetof(struct volume_room, available_inodes)},
    };
    struct json *samples[ARRAY_LEN(figures)];
    for (size_t i = 0; i < ARRAY_LEN(figures); i++) {
        begin(page, figures[i].name, "gauge", figures[i].help);
        samples[i] = page->samples;
    }
    for (struct volume_room room; *volumes; volumes++) {
        if (!health_room(page->admin->volumes, *volumes, &room))
            continue;
        const struct json *labels = volume_labels(page, *volumes);
        for (size_t i = 0; i < ARRAY_LEN(figures); i++) {
            page->samples = samples[i];
            add(page, NULL, labels, *(int64_t *)((char *)&room + figures[i].offset));
        }
    }
}

static void add_faults(struct page *page, enum item_kind kind, const char *name, const char *help)
{
    begin(page, name, "gauge", help);
    const struct record *item;
    for (size_t at = 0; (item = volumes_next(page->admin->volumes, kind, &at));) {
        const struct json *fault = item_health_describe(page->admin, item, page->arena);
        if (!fault)
            continue;
        struct json *labels =
            kind == ITEM_VOLUME
                ? volume_labels(page, item)
                : json_build(page->arena, "{snapshot: %s, namespace: %s, volumesnapshot: %s}",
                             item->id, item->owner.namespace, item->owner.name);
        json_set(labels, "reason", json_copy(page->arena, json_member(fault, "reason")));
        json_set(labels, "level", json_copy(page->arena, json_member(fault, "level")));
        add(page, NULL, labels, 1);
    }
}

static void add_volumes(struct page *page)
{
    const struct volumes *volumes = page->admin->volumes;
    const struct record **all = volumes_list(volumes, ITEM_VOLUME, page->arena), *snapshot;
    begin(page, "orlop_volume_size_bytes", "gauge", "The volume's size.");
    for (const struct record **each = all; *each; each++)
        add(page, NULL, volume_labels(page, *each), (*each)->bytes);

    add_room(page, all);
    add_faults(page, ITEM_VOLUME, "orlop_volume_fault", "What is wrong with the volume.");
    add_faults(page, ITEM_SNAPSHOT, "orlop_snapshot_fault", "What is wrong with the snapshot.");

    begin(page, "orlop_volume_last_snapshot_age_seconds", "gauge",
          "Age of the volume's newest snapshot.");
    for (const struct record **each = all; *each; each++)
        if ((snapshot = volumes_newest_snapshot(volumes, (*each)->id)))
            add(page, NULL, volume_labels(page, *each),
                (clock_wall_ns() - snapshot->created_ns) / NS_PER_SECOND);
}

static struct json *stats_labels(const struct page *page, const struct operation_stats *stats,
                                 const char *bound)
{
    return json_build(page->arena, "{kind: %s, operation: %s, le: %s}", item_kind_name(stats->kind),
                      stats->verb, bound);
}

static void add_histogram(struct page *page, const struct operation_stats *stats)
{
    for (size_t i = 0; i < DURATION_BUCKETS; i++)
        add(page, "_bucket",
            stats_labels(page, stats, as_seconds(page->arena, duration_bounds_ms[i])),
            stats->within[i]);
    add(page, "_bucket", stats_labels(page, stats, "+Inf"), stats->count);
    struct json *sum = json_member(add(page, "_sum", stats_labels(page, stats, NULL), 0), "value");
    sum->text = as_seconds(page->arena, stats->total_ms);
    sum->length = strlen(sum->text);
    add(page, "_count", stats_labels(page, stats, NULL), stats->count);
}

static void add_operations(struct page *page)
{
    const struct list *operation_stats = volumes_operation_stats(page->admin->volumes);
    gauge(page, "orlop_operations_in_progress", "Operations that are running or waiting.",
          (int64_t)volumes_work(page->admin->volumes, page->arena)->length);
    begin(page, "orlop_operations_total", "counter", "Finished operations.");
    LIST_FOREACH (struct operation_stats, stats, operation_stats)
        add(page, NULL, stats_labels(page, stats, NULL), stats->count);
    begin(page, "orlop_operation_errors_total", "counter", "Failed operations.");
    LIST_FOREACH (struct operation_stats, stats, operation_stats)
        add(page, NULL, stats_labels(page, stats, NULL), stats->errors);
    begin(page, "orlop_operation_duration_seconds", "histogram",
          "Time from an operation's request to its end.");
    LIST_FOREACH (struct operation_stats, stats, operation_stats)
        add_histogram(page, stats);
}

// The names are those of OpenShift's driver, so that its dashboards and alerts keep working.
static void add_shares(struct page *page)
{
    struct share_counters shares = shares_counters(page->admin->shares);
    begin(page, "openshift_csi_share_mount_requests_total", "counter",
          "Mounts of a share that were attempted.");
    add(page, NULL, NULL, shares.mount_requests);
    begin(page, "openshift_csi_share_mount_failures_total", "counter",
          "Attempted mounts of a share that failed.");
    add(page, NULL, NULL, shares.mount_failures);
}

struct json *admin_metrics(const struct admin *admin, struct arena *arena)
{
    struct page page = {admin, arena, json_new(arena, JSON_ARRAY), NULL};
    add_health(&page);
    if (admin->volumes) {
        add_volumes(&page);
        add_operations(&page);
    }
    add_shares(&page);
    struct json *result = json_new(arena, JSON_OBJECT);
    json_set(result, "metrics", page.metrics);
    return result;
}

static void write_labels(struct buf *out, const struct json *labels)
{
    JSON_FOREACH (label, labels) {
        buf_printf(out, "%c%s=\"", label == labels->first ? '{' : ',', label->key);
        for (const char *c = label->text; *c; c++) {
            if (*c == '"' || *c == '\\' || *c == '\n')
                buf_add_char(out, '\\');
            buf_add(out, *c == '\n' ? "n" : c, 1);
        }
        buf_add_text(out, label->next ? "\"" : "\"}");
    }
}

void admin_write_metrics(struct buf *out, const struct json *document)
{
    JSON_FOREACH (metric, json_member(document, "metrics")) {
        const char *name = json_get_string(metric, "name");
        buf_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, json_get_string(metric, "help"), name,
                   json_get_string(metric, "type"));
        JSON_FOREACH (sample, json_member(metric, "samples")) {
            buf_printf(out, "%s%s", name, str_or(json_get_string(sample, "suffix"), ""));
            write_labels(out, json_member(sample, "labels"));
            buf_add_char(out, ' ');
            json_write(out, json_member(sample, "value"));
            buf_add_char(out, '\n');
        }
    }
}
