#include "world.h"

#include "base/clock.h"
#include "codec/times.h"
#include "codec/yaml.h"
#include "controllers/triggers.h"
#include "controllers/view_indexes.h"
#include "fake_store.h"
#include "store/ids.h"
#include "unit.h"
#include "volume/group.h"

#define MADE "'2026-01-01T00:00:00Z'"
// clang-format off
// Every object has these fields too. One that is `gone` is added to the view and removed again.
#define OBJECT_FIELDS \
    "{namespace: null, uid: null, finalizers: null, deleting: null, gone: null, created: " MADE "}"
#define METADATA \
    "metadata: {name: $name, namespace: $namespace, uid: $uid, resourceVersion: '7', " \
    "finalizers: $finalizers, deletionTimestamp: $deleting, creationTimestamp: $created"

// In `fields`, # is the entry's number, or 1, and @ is the hash that names the member of `group`
// for the volume of that number. In `object`, $NAME is that field's value. A kind that is `like`
// another has that one's object and fields, with some other defaults.
static const struct entry_kind {
    const char *name;
    enum cache_id cache;
    const char *fields, *object, *like;
} entry_kinds[] = {
    {"claim", CLAIMS,
     "{name: data#, namespace: ns, uid: c#, class: fast, pv: pvc-c#, phase: Bound, request: 1Gi, "
     "capacity: 1Gi, mode: Filesystem, access: [ReadWriteOnce], provisioner: " HOSTPATH_DRIVER ", "
     "node: null, recovery: null, source: null, selector: null, conditions: null, interval: null, "
     "keep: null, misspelt: null, allocated: null, app: null, group: null, member_of: null, "
     "owners: null, skip: null}",
     "{" METADATA ", annotations: {" PROVISIONER_ANNOTATION ": $provisioner, "
     BACKUP_SKIP_ANNOTATION ": $skip, "
     SELECTED_NODE_ANNOTATION ": $node, " RECOVERY_ANNOTATION ": $recovery, "
     SCHEDULE_INTERVAL_ANNOTATION ": $interval, " SCHEDULE_KEEP_ANNOTATION ": $keep, "
     SCHEDULE_PREFIX "kep: $misspelt, " SCHEDULE_GROUP_KEY ": $group}, labels: {app: $app, "
     SCHEDULE_MEMBER_LABEL ": $member_of}, ownerReferences: $owners}, "
     "spec: {storageClassName: $class, volumeName: $pv, volumeMode: $mode, accessModes: $access, "
     "dataSourceRef: $source, selector: $selector, resources: {requests: {storage: $request}}}, "
     "status: {phase: $phase, capacity: {storage: $capacity}, conditions: $conditions, "
     "allocatedResources: {storage: $allocated}}}"},
    {"pv", PVS,
     "{name: pvc-c#, uid: p#, finalizers: [" PV_FINALIZER "], driver: " HOSTPATH_DRIVER ", "
     "handle: pvc-c#, store: " MY_STORE ", noted_store: null, phase: Bound, policy: Delete, "
     "capacity: 1Gi, mode: Filesystem, claim: data#, claim_namespace: ns, claim_uid: c#, "
     "migration: null}",
     "{" METADATA ", annotations: {" STORE_ANNOTATION ": $noted_store}, labels: {"
     MIGRATION_STATE_LABEL ": $migration}}, status: {phase: $phase}, "
     "spec: {csi: {driver: $driver, volumeHandle: $handle}, storageClassName: fast, "
     "persistentVolumeReclaimPolicy: $policy, capacity: {storage: $capacity}, volumeMode: $mode, "
     "claimRef: {namespace: $claim_namespace, name: $claim, uid: $claim_uid}, "
     "nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: "
     HOSTPATH_TOPOLOGY_KEY ", operator: In, values: [$store]}]}]}}}}"},
    {"class", STORAGE_CLASSES,
     "{name: fast, provisioner: " HOSTPATH_DRIVER ", binding: WaitForFirstConsumer, "
     "policy: Delete, topologies: null, interval: null, keep: null, keep_min: null, daily: null, "
     "weekly: null, monthly: null, group: null, snapshot_class: null, group_label: null, skip: null, "
     "parameters: null, expands: null}",
     "{" METADATA ", labels: {" SCHEDULE_GROUP_KEY ": $group_label}, annotations: {"
     BACKUP_SKIP_ANNOTATION ": $skip, " SCHEDULE_INTERVAL_ANNOTATION ": $interval, "
     SCHEDULE_KEEP_ANNOTATION ": $keep, " SCHEDULE_KEEP_MIN_ANNOTATION ": $keep_min, "
     SCHEDULE_KEEP_DAILY_ANNOTATION ": $daily, " SCHEDULE_KEEP_WEEKLY_ANNOTATION ": $weekly, "
     SCHEDULE_KEEP_MONTHLY_ANNOTATION ": $monthly, " SCHEDULE_GROUP_KEY ": $group, "
     SCHEDULE_CLASS_ANNOTATION ": $snapshot_class}}, "
     "provisioner: $provisioner, volumeBindingMode: $binding, reclaimPolicy: $policy, "
     "allowedTopologies: $topologies, parameters: $parameters, allowVolumeExpansion: $expands}"},
    {"node", NODES,
     "{name: node#, uid: n#, store: " MY_STORE ", ready: 'True', lost_claims: null, boot: null}",
     "{" METADATA ", labels: {" HOSTPATH_TOPOLOGY_KEY ": $store}, annotations: {"
     LOST_CLAIMS_ANNOTATION ": $lost_claims}}, "
     "status: {nodeInfo: {bootID: $boot}, conditions: [{type: Ready, status: $ready}]}}"},
    {"capacity", CAPACITIES,
     "{name: orlop-" MY_STORE "-ef5a4a79f99fb816, namespace: " DAEMON_NAMESPACE ", uid: k#, "
     "bytes: 99Gi, owner: n1}",
     "{" METADATA ", ownerReferences: [{uid: $owner}]}, storageClassName: fast, capacity: $bytes}"},
    {"snapshot", SNAPSHOTS,
     "{name: snap#, namespace: ns, uid: s#, finalizers: [" SNAPSHOT_SOURCE_FINALIZER ", "
     SNAPSHOT_BOUND_FINALIZER "], claim: data1, content: null, class: snaps, "
     "bound: snapcontent-s#, ready: true, cut: " MADE ", size: 1Gi, error: null, "
     "scheduled_for: null, long_term_for: null, due: null, owners: null, group: null}",
     "{" METADATA ", labels: {" SCHEDULE_CLAIM_LABEL ": $scheduled_for, "
     SCHEDULE_LONG_TERM_LABEL ": $long_term_for}, annotations: {"
     SCHEDULE_DUE_ANNOTATION ": $due}, ownerReferences: $owners}, "
     "spec: {volumeSnapshotClassName: $class, source: {persistentVolumeClaimName: $claim, "
     "volumeSnapshotContentName: $content}}, status: {boundVolumeSnapshotContentName: $bound, "
     "readyToUse: $ready, creationTime: $cut, restoreSize: $size, error: {message: $error}, "
     "volumeGroupSnapshotName: $group}}"},
    {"content", CONTENTS,
     "{name: snapcontent-s#, uid: o#, finalizers: [" CONTENT_FINALIZER "], driver: "
     HOSTPATH_DRIVER ", policy: Delete, class: snaps, volume: pvc-c1, source_handle: null, "
     "snapshot: snap#, snapshot_namespace: ns, snapshot_uid: s#, store: " MY_STORE ", "
     "handle: snapshot-s#." MY_STORE ", ready: true, cut: 1, size: 1073741824, error: null, "
     "being_created: null, being_deleted: null, made_for_group: null, group_handle: null}",
     "{" METADATA ", annotations: {" STORE_ANNOTATION ": $store, " BEING_CREATED_ANNOTATION
     ": $being_created, " BEING_DELETED_ANNOTATION ": $being_deleted, "
     GROUP_HANDLE_ANNOTATION ": $made_for_group}}, "
     "spec: {driver: $driver, deletionPolicy: $policy, volumeSnapshotClassName: $class, "
     "source: {volumeHandle: $volume, snapshotHandle: $source_handle}, "
     "volumeSnapshotRef: {namespace: $snapshot_namespace, name: $snapshot, uid: $snapshot_uid}}, "
     "status: {snapshotHandle: $handle, readyToUse: $ready, creationTime: $cut, "
     "restoreSize: $size, error: {message: $error}, volumeGroupSnapshotHandle: $group_handle}}"},
    {"snapshot_class", SNAPSHOT_CLASSES,
     "{name: snaps, driver: " HOSTPATH_DRIVER ", policy: Delete, default: null, parameters: null}",
     "{" METADATA ", annotations: {" DEFAULT_CLASS_ANNOTATION ": $default}}, driver: $driver, "
     "deletionPolicy: $policy, parameters: $parameters}"},
    {"group", GROUPS,
     "{name: group#, namespace: ns, uid: g#, finalizers: [" GROUP_FINALIZER "], "
     "selector: {matchLabels: {app: db}}, content: null, class: groups, "
     "bound: groupsnapcontent-g#, ready: true, cut: " MADE ", error: null, scheduled_for: null, "
     "due: null}",
     "{" METADATA ", labels: {" SCHEDULE_GROUP_KEY ": $scheduled_for}, annotations: {"
     SCHEDULE_DUE_ANNOTATION ": $due}}, spec: {volumeGroupSnapshotClassName: $class, "
     "source: {selector: $selector, volumeGroupSnapshotContentName: $content}}, "
     "status: {boundVolumeGroupSnapshotContentName: $bound, readyToUse: $ready, "
     "creationTime: $cut, error: {message: $error}}}"},
    {"group_content", GROUP_CONTENTS,
     "{name: groupsnapcontent-g#, uid: q#, finalizers: [" GROUP_CONTENT_FINALIZER "], driver: "
     HOSTPATH_DRIVER ", policy: Delete, class: groups, volumes: [pvc-c1, pvc-c2], "
     "source_handle: null, source_members: null, group: group#, group_namespace: ns, "
     "group_uid: g#, store: " MY_STORE ", handle: groupsnapshot-g#." MY_STORE ", ready: true, "
     "cut: " MADE ", error: null, being_deleted: null, "
     "members: [" MEMBER_INFO(1, true) ", " MEMBER_INFO(2, true) "]}",
     "{" METADATA ", annotations: {" STORE_ANNOTATION ": $store, " GROUP_BEING_DELETED_ANNOTATION
     ": $being_deleted}}, spec: {driver: $driver, deletionPolicy: $policy, "
     "volumeGroupSnapshotClassName: $class, source: {volumeHandles: $volumes, "
     "groupSnapshotHandles: {volumeGroupSnapshotHandle: $source_handle, "
     "volumeSnapshotHandles: $source_members}}, "
     "volumeGroupSnapshotRef: {namespace: $group_namespace, name: $group, uid: $group_uid}}, "
     "status: {volumeGroupSnapshotHandle: $handle, readyToUse: $ready, creationTime: $cut, "
     "volumeSnapshotInfoList: $members, error: {message: $error}}}"},
    {"group_class", GROUP_CLASSES,
     "{name: groups, driver: " HOSTPATH_DRIVER ", policy: Delete, default: null, parameters: null}",
     "{" METADATA ", annotations: {" DEFAULT_GROUP_CLASS_ANNOTATION ": $default}}, "
     "driver: $driver, deletionPolicy: $policy, parameters: $parameters}"},
    {"member", SNAPSHOTS,
     "{name: snapshot-@, uid: m#, claim: data#, class: null, bound: snapcontent-@, group: group1, "
     OWNED_BY_GROUP ", finalizers: [" SNAPSHOT_IN_GROUP_FINALIZER ", " SNAPSHOT_SOURCE_FINALIZER
     ", " SNAPSHOT_BOUND_FINALIZER "]}",
     .like = "snapshot"},
    {"member_content", CONTENTS,
     "{name: snapcontent-@, class: null, volume: pvc-c#, snapshot: snapshot-@, snapshot_uid: m#, "
     "handle: member#." MY_STORE ", made_for_group: " GROUP_ID ", group_handle: " GROUP_ID "}",
     .like = "content"},
    {"namespace", NAMESPACES, "{name: ns, uid: e#}", "{" METADATA "}}"},
    {"pod", PENDING_PODS, "{name: pod#, namespace: ns, claim: data#}",
     "{" METADATA "}, spec: {volumes: [{persistentVolumeClaim: {claimName: $claim}}]}}"},

    // The store. An `unreadable` item is set aside as damaged, and one `in_making` has no record
    // yet. A `faulty` one has lost its data. `checked` is whether that was looked at just now.
    // One that is `away` is in an absent pool.
    {"volume", NO_CACHE,
     "{id: pvc-c#, pv_uid: p#, namespace: ns, owner: data#, owner_uid: c#, bytes: 1Gi, "
     "created: " MADE ", image: false, block: false, provisional: false, released: false, "
     "retained: false, ephemeral: false, description: null, namespace_uid: null, "
     "disposable: false, unreadable: false, in_making: false, faulty: false, checked: true, away: false, other_pool: false}"},
    // The volume of an earlier claim, which was deleted and is kept.
    {"kept_volume", NO_CACHE, "{id: pvc-c0, owner_uid: c0, namespace_uid: e1}", .like = "volume"},
    {"stored_snapshot", NO_CACHE,
     "{id: snapshot-s#." MY_STORE ", namespace: ns, owner: snap#, owner_uid: s#, bytes: 1Gi, "
     "created: " MADE ", sequence: '#', retained: false, unreadable: false, in_making: false, "
     "faulty: false, away: false, other_pool: false, source: null, group: null, group_size: 0}"},
    {"stored_member", NO_CACHE,
     "{id: member#." MY_STORE ", owner: snapshot-@, owner_uid: null, sequence: 1, source: pvc-c#, "
     "group: " GROUP_ID ", group_size: 2}",
     .like = "stored_snapshot"},
    // `refusal` is what volume_check says: ENOSPC, EINVAL or ENOMEDIUM.
    {"store", NO_CACHE,
     "{largest: 100Gi, spare: 100, refusal: null, size_unenforced: null, shares_blocks: false, "
     "sweeping: false, taking_space: false, space_is_old: false, audit_due: true, lacks_pool: false, "
     "roster_damaged: false}"},
    // The last audit's answer. Times are relative to now.
    {"audit", NO_CACHE,
     "{freed: 0, needed: 0, overdraft: 0, spare: 0, measured_ms: 0, settled_ms: -5000}"},

    // With a null key, the reconciler gets the last key that a `gone` object has had queued for it.
    // `provisioning` is a claim for which PROVISION has a step in flight.
    // `snapshots_of` says which drivers the snapshot controller serves: all, own or none.
    {"run", NO_CACHE,
     "{key: '', now: '2026-01-01T12:30:30Z', server_now: '2026-01-01T12:30:30Z', "
     "provisioning: null, auto_adopt: false, backs_up: false, has_store: true, snapshots_of: all, "
     "for_report: false}"},
    // A step that waits out its backoff.
    {"failed", NO_CACHE, "{step: null, code: EIO, message: it broke}"},
    // Two more take the names of the kinds above as fields. `reread: {pv: KEY}` is an object that
    // this run has read afresh, and `reread: {selected: SELECTOR}` is a list of the claims in ns.
    // `caches: {pv: STATE}` is waiting, not_served or forbidden.
    {"reread", NO_CACHE},
    {"caches", NO_CACHE},
};
// clang-format on

static const struct entry_kind *kind_of(const char *entry_name)
{
    size_t length = strcspn(entry_name, " ");
    for (const struct entry_kind *kind = entry_kinds; kind < entry_kinds + ARRAY_LEN(entry_kinds);
         kind++)
        if (strlen(kind->name) == length && !strncmp(kind->name, entry_name, length))
            return kind;
    fail_msg("a world has no such entry as \"%s\"", entry_name);
    return NULL;
}

static struct json *parse(struct arena *arena, const char *text)
{
    struct json *documents;
    struct err err;
    if (yaml_read(arena, "world", text, strlen(text), &documents, &err) < 0)
        fail_msg("%s, in %s", err.msg, text);
    return json_first(documents);
}

static void overlay(struct arena *arena, struct json *fields, const struct json *changes)
{
    JSON_FOREACH (change, changes)
        json_set(fields, change->key, json_copy(arena, change));
}

static struct json *default_fields(struct arena *arena, const struct entry_kind *kind,
                                   const char *number)
{
    auto_buf struct buf text = {0};
    for (const char *at = str_or(kind->fields, "{}"); *at; at++)
        if (*at == '#')
            buf_add_text(&text, number);
        else if (*at == '@')
            buf_add_text(&text, hash_in_hex(arena, str_join(arena, "g1pvc-c", number, NULL)));
        else
            buf_add_char(&text, *at);
    struct json *fields = kind->like ? default_fields(arena, kind_of(kind->like), number)
                                     : parse(arena, kind->cache != NO_CACHE ? OBJECT_FIELDS : "{}");
    overlay(arena, fields, parse(arena, buf_text(&text)));
    return fields;
}

static void change_entry(struct arena *arena, struct json *entries, const struct json *change)
{
    if (json_is(change, JSON_NULL)) {
        json_set(entries, change->key, NULL);
        return;
    }
    const struct entry_kind *kind = kind_of(change->key);
    const char *number = str_or(str_after(change->key + strlen(kind->name), " "), "1");
    if (!json_member(entries, change->key))
        json_set(entries, change->key, default_fields(arena, kind, number));
    struct json *fields = json_member(entries, change->key);
    JSON_FOREACH (field, change)
        if (kind->fields && !json_member(fields, field->key))
            fail_msg("\"%s\" has no field \"%s\"", change->key, field->key);
    overlay(arena, fields, change);
}

// By name, each with all its fields.
static struct json *read_entries(struct arena *arena, const char *text)
{
    struct json *entries = json_new(arena, JSON_OBJECT);
    char *rest = str_join(arena, "run: {}, store: {};", text, NULL);
    for (const char *layer; (layer = strsep(&rest, ";"));)
        JSON_FOREACH (change, parse(arena, str_join(arena, "{", layer, "}", NULL)))
            change_entry(arena, entries, change);
    return entries;
}

// Leaves out a field that is null, and a mapping or list that is empty as a result.
static struct json *fill_in(struct arena *arena, const struct json *shape,
                            const struct json *fields)
{
    const char *name = str_after(json_string(shape), "$");
    if (name) {
        const struct json *value = json_member(fields, name);
        assert_non_null(value);
        return json_is(value, JSON_NULL) ? NULL : json_copy(arena, value);
    }
    if (!json_first(shape))
        return json_copy(arena, shape);
    struct json *filled = json_new(arena, shape->type);
    JSON_FOREACH (child, shape) {
        struct json *value = fill_in(arena, child, fields);
        if (value && json_is(shape, JSON_OBJECT))
            json_set(filled, child->key, value);
        else if (value)
            json_append(filled, value);
    }
    return json_first(filled) ? filled : NULL;
}

// Stands in for the runner.
struct runner {
    struct arena *arena;
    enum reconciler_id reconciler;
    const char *last_key;
};

void __wrap_runner_enqueue(struct runner *runner, size_t which, const char *key)
{
    if (key && which == runner->reconciler)
        runner->last_key = arena_strdup(runner->arena, key);
}

void __wrap_runner_retry_now(struct runner *runner, int code)
{
}

// Does nothing for a record or a setting.
static void add_object(struct world *world, const struct json *entry, struct runner *runner)
{
    const struct entry_kind *kind = kind_of(entry->key);
    kind = kind->like ? kind_of(kind->like) : kind;
    if (!kind->object)
        return;
    struct map *objects = &world->objects[kind->cache];
    struct kube_object *object =
        kube_object_decode(world->view.caches[kind->cache].kind,
                           fill_in(&world->arena, parse(&world->arena, kind->object), entry));
    if (map_put(objects, object->key, object))
        fail_msg("two objects have the key %s", object->key);
    view_note_object(&world->view, kind->cache, NULL, object);
    if (!json_get_bool(entry, "gone"))
        return;
    map_remove(objects, object->key);
    view_note_object(&world->view, kind->cache, object, NULL);
    trigger_on_object(&(struct triggers){&world->view, runner}, kind->cache, object, NULL);
    free(object);
}

static enum kube_cache_state state_named(const char *name)
{
    assert_true(strv_contains(NAMES("waiting", "not_served", "forbidden"), name));
    return str_eq(name, "waiting")      ? KUBE_CACHE_WAITING
           : str_eq(name, "not_served") ? KUBE_CACHE_NOT_SERVED
                                        : KUBE_CACHE_FORBIDDEN;
}

static void set_up_view(struct world *world, const struct json *entries)
{
    struct view *view = &world->view;
    *view = view_empty();
    for (enum cache_id cache = 0; cache < CACHE_COUNT; cache++) {
        view->caches[cache].by_key = &world->objects[cache];
        view->caches[cache].state = KUBE_CACHE_CURRENT;
    }
    JSON_FOREACH (state, json_member(entries, "caches"))
        view->caches[kind_of(state->key)->cache].state = state_named(state->text);
    view->node_name = "node1";
    view->ids.boot = "this";
    view->follows_node = true;
    view->auto_adopt = json_get_bool(entries, "run.auto_adopt");
    view->backs_up = json_get_bool(entries, "run.backs_up");
    const char *scope = json_get_string(entries, "run.snapshots_of");
    view->snapshot_scope = str_eq(scope, "all")   ? SNAPSHOTS_OF_ALL_DRIVERS
                           : str_eq(scope, "own") ? SNAPSHOTS_OF_OWN_DRIVER
                                                  : SNAPSHOTS_OF_NO_DRIVER;
    view->provisions_in_flight = &world->provisions_in_flight;
    const char *provisioning = json_get_string(entries, "run.provisioning");
    if (provisioning)
        map_put(&world->provisions_in_flight, provisioning, world);
    if (json_get_bool(entries, "run.has_store")) {
        view->volumes = fake_store_new(&world->arena, entries);
        view->store_id = MY_STORE;
    }
}

static void set_up_context(struct world *world, const struct json *entries, const char *key)
{
    struct arena *arena = &world->arena;
    struct reconcile_context *ctx = &world->ctx;
    *ctx = (struct reconcile_context){
        .arena = arena, .key = key, .steady_ms = FAKE_STEADY_MS, .refreshed = ""};
    ctx->is_for_report = json_get_bool(entries, "run.for_report");
    assert_true(time_parse(json_get_string(entries, "run.now"), &ctx->now_ns));
    assert_true(time_parse(json_get_string(entries, "run.server_now"), &ctx->server_now_ns));
    JSON_FOREACH (each, json_member(entries, "reread")) {
        char *name = arena_strdup(arena, each->text);
        const char *namespace = strchr(name, '/') ? strsep(&name, "/") : NULL;
        const struct cached_objects *caches = world->view.caches;
        struct step read =
            str_eq(each->key, "selected")
                ? step_refresh_selected(ctx, &caches[CLAIMS], "ns", name, MOST_GROUP_MEMBERS + 1)
                : step_refresh(ctx, &caches[kind_of(each->key)->cache], namespace, name);
        ctx->refreshed = str_join(arena, ctx->refreshed, "\n", read.request.path, "\n", NULL);
    }
    const struct json *failed = json_member(entries, "failed");
    if (failed) {
        struct err *err = ARENA_NEW(arena, struct err);
        err_format(err, fake_error_code(json_get_string(failed, "code")), "%s",
                   json_get_string(failed, "message"));
        ctx->failed[0] = (struct failed_step){json_get_string(failed, "step"), err};
    }
}

void world_build(struct world *world, const struct table *table, const char *text)
{
    *world = (struct world){0};
    const struct json *entries = read_entries(&world->arena, text);
    struct runner runner = {&world->arena, table->reconciler};
    set_up_view(world, entries);
    JSON_FOREACH (entry, entries)
        add_object(world, entry, &runner);
    view_note_cache_states(&world->view);
    const char *key = json_get_string(entries, "run.key");
    if (!key && !runner.last_key)
        fail_msg("no key was queued for the reconciler");
    set_up_context(world, entries, key ? str_or(key, table->key) : runner.last_key);
}

void world_free(struct world *world)
{
    view_free_indexes(&world->view);
    for (enum cache_id cache = 0; cache < CACHE_COUNT; cache++) {
        MAP_FOREACH (struct kube_object, object, &world->objects[cache])
            free(object);
        map_free(&world->objects[cache]);
    }
    map_free(&world->provisions_in_flight);
    arena_free(&world->arena);
}
