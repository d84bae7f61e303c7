#include "model/kinds.h"

#include "base/str.h"
#include "model/claim_description.h"
#include "model/timetable.h"

// Each table defines THIS as its struct.
#define FIELD(name, type_, path_, ...)                                                             \
    {                                                                                              \
        .offset = offsetof(THIS, name), .type = KUBE_##type_, .path = (path_), __VA_ARGS__         \
    }
#define ANNOTATION(name, type_, key)                                                               \
    FIELD(name, type_, "metadata.annotations", .member = (key), .derive = shortened)
#define LABEL(name, key) FIELD(name, STRING, "metadata.labels", .member = (key))
#define SCHEDULE_FIELDS                                                                            \
    ANNOTATION(schedule.interval, STRING, SCHEDULE_INTERVAL_ANNOTATION),                           \
        ANNOTATION(schedule.at, STRING, SCHEDULE_AT_ANNOTATION),                                   \
        ANNOTATION(schedule.group, STRING, SCHEDULE_GROUP_KEY),                                    \
        LABEL(schedule.group_label, SCHEDULE_GROUP_KEY),                                           \
        ANNOTATION(schedule.keep, STRING, SCHEDULE_KEEP_ANNOTATION),                               \
        ANNOTATION(schedule.keep_min, STRING, SCHEDULE_KEEP_MIN_ANNOTATION),                       \
        ANNOTATION(schedule.keep_periods[DAILY], STRING, SCHEDULE_KEEP_DAILY_ANNOTATION),          \
        ANNOTATION(schedule.keep_periods[WEEKLY], STRING, SCHEDULE_KEEP_WEEKLY_ANNOTATION),        \
        ANNOTATION(schedule.keep_periods[MONTHLY], STRING, SCHEDULE_KEEP_MONTHLY_ANNOTATION),      \
        FIELD(schedule.unknown_key, STRING, "metadata.annotations",                                \
              .derive = timetable_unknown_key),                                                    \
        ANNOTATION(schedule.snapshot_class, STRING, SCHEDULE_CLASS_ANNOTATION)
#define KIND(api_version, kind, plural, fields)                                                    \
    {                                                                                              \
        api_version, kind, plural, sizeof(THIS), fields, ARRAY_LEN(fields)                         \
    }

// An annotation may hold 256 KiB. Those that are read here hold a name or a number, so the start of
// a longer one is as wrong as the whole.
static const struct json *shortened(struct arena *arena, const struct json *value)
{
    enum { MOST_BYTES = 320 };
    const char *text = json_string(value);
    size_t length = MOST_BYTES;
    if (!text || value->length <= length)
        return value;
    while (((unsigned char)text[length] & 0xc0) == 0x80) // within a character
        length--;
    return json_new_string(arena, text, length);
}

static const struct json *find_by(const struct json *array, const char *field, const char *value)
{
    JSON_FOREACH (element, array)
        if (str_eq(json_get_string(element, field), value))
            return element;
    return NULL;
}

static const struct json *resize_error_of(const struct json *conditions)
{
    return json_member(find_by(conditions, "type", RESIZE_ERROR_CONDITION), "message");
}

static const struct json *resizing_among(const struct json *conditions)
{
    return find_by(conditions, "type", RESIZING_CONDITION);
}

// The newer field is missing where the feature gate AnyVolumeDataSource is off.
static const struct json *source_of(const struct json *claim_spec)
{
    const struct json *reference = json_member(claim_spec, "dataSourceRef");
    return reference ? reference : json_member(claim_spec, "dataSource");
}

static const struct json *source_group_of(const struct json *claim_spec)
{
    return json_member(source_of(claim_spec), "apiGroup");
}

static const struct json *source_kind_of(const struct json *claim_spec)
{
    return json_member(source_of(claim_spec), "kind");
}

static const struct json *source_name_of(const struct json *claim_spec)
{
    return json_member(source_of(claim_spec), "name");
}

// A selector without one, as charts often write it, selects every volume.
static const struct json *first_requirement_of(const struct json *selector)
{
    const struct json *label = json_first(json_member(selector, "matchLabels"));
    return label ? label : json_first(json_member(selector, "matchExpressions"));
}

static const struct json *controlling_pod_among(const struct json *owners)
{
    const struct json *pod = find_by(owners, "kind", "Pod");
    return json_get_bool(pod, "controller") ? json_member(pod, "name") : NULL;
}

#define THIS struct claim
static const struct kube_field claim_fields[] = {
    FIELD(class_name, STRING, "spec.storageClassName"),
    FIELD(labels, JSON, "metadata.labels"),
    FIELD(annotations, JSON, "metadata.annotations", .derive = claim_annotations_to_keep),
    ANNOTATION(beta_class_name, STRING, "volume.beta.kubernetes.io/storage-class"),
    FIELD(pv_name, STRING, "spec.volumeName"),
    FIELD(phase, STRING, "status.phase"),
    ANNOTATION(provisioner, STRING, PROVISIONER_ANNOTATION),
    ANNOTATION(beta_provisioner, STRING, BETA_PROVISIONER_ANNOTATION),
    ANNOTATION(selected_node, STRING, SELECTED_NODE_ANNOTATION),
    ANNOTATION(recovery, STRING, RECOVERY_ANNOTATION),
    LABEL(member_of, SCHEDULE_MEMBER_LABEL),
    FIELD(owning_pod, STRING, "metadata.ownerReferences", .select = controlling_pod_among),
    FIELD(access_modes, STRINGS, "spec.accessModes"),
    FIELD(volume_mode, STRING, "spec.volumeMode"),
    FIELD(attributes_class, STRING, "spec.volumeAttributesClassName"),
    FIELD(source_group, STRING, "spec", .select = source_group_of),
    FIELD(source_kind, STRING, "spec", .select = source_kind_of),
    FIELD(source_name, STRING, "spec", .select = source_name_of),
    FIELD(source_namespace, STRING, "spec.dataSourceRef.namespace"),
    FIELD(resize_error, STRING, "status.conditions", .select = resize_error_of),
    FIELD(is_resizing, PRESENT, "status.conditions", .select = resizing_among),
    FIELD(allocated_bytes, QUANTITY, "status.allocatedResources.storage"),
    FIELD(requested_bytes, QUANTITY, "spec.resources.requests.storage"),
    FIELD(limit_bytes, QUANTITY, "spec.resources.limits.storage"),
    FIELD(capacity_bytes, QUANTITY, "status.capacity.storage"),
    FIELD(has_selector, PRESENT, "spec.selector", .select = first_requirement_of),
    SCHEDULE_FIELDS,
};
const struct kube_kind claim_kind =
    KIND("v1", "PersistentVolumeClaim", "persistentvolumeclaims", claim_fields);
#undef THIS

#define AFFINITY_TERMS "nodeAffinity.required.nodeSelectorTerms"

static bool is_hostpath(const struct json *pv_spec)
{
    return str_eq(json_get_string(pv_spec, "csi.driver"), HOSTPATH_DRIVER);
}

static const struct json *store_of(const struct json *pv_spec)
{
    const struct json *term = json_first(json_get(pv_spec, AFFINITY_TERMS));
    const struct json *expression =
        find_by(json_member(term, "matchExpressions"), "key", HOSTPATH_TOPOLOGY_KEY);
    return is_hostpath(pv_spec) ? json_first(json_member(expression, "values")) : NULL;
}

static const struct json *foreign_affinity_of(const struct json *pv_spec)
{
    return json_member(pv_spec, "csi") && !is_hostpath(pv_spec) ? json_get(pv_spec, AFFINITY_TERMS)
                                                                : NULL;
}

#define THIS struct pv
static const struct kube_field pv_fields[] = {
    FIELD(driver, STRING, "spec.csi.driver"),
    FIELD(handle, STRING, "spec.csi.volumeHandle"),
    FIELD(store, STRING, "spec", .select = store_of),
    ANNOTATION(noted_store, STRING, STORE_ANNOTATION),
    FIELD(foreign_affinity, JSON, "spec", .select = foreign_affinity_of),
    FIELD(phase, STRING, "status.phase"),
    FIELD(reclaim_policy, STRING, "spec.persistentVolumeReclaimPolicy"),
    FIELD(class_name, STRING, "spec.storageClassName"),
    FIELD(volume_mode, STRING, "spec.volumeMode"),
    FIELD(claim_namespace, STRING, "spec.claimRef.namespace"),
    FIELD(claim_name, STRING, "spec.claimRef.name"),
    FIELD(claim_uid, STRING, "spec.claimRef.uid"),
    LABEL(migration_state, MIGRATION_STATE_LABEL),
    FIELD(capacity_bytes, QUANTITY, "spec.capacity.storage"),
};
const struct kube_kind pv_kind = KIND("v1", "PersistentVolume", "persistentvolumes", pv_fields);
#undef THIS

#define THIS struct storage_class
static const struct kube_field storage_class_fields[] = {
    FIELD(provisioner, STRING, "provisioner"),
    FIELD(binding_mode, STRING, "volumeBindingMode"),
    FIELD(reclaim_policy, STRING, "reclaimPolicy"),
    FIELD(parameters, JSON, "parameters"),
    FIELD(allowed_topologies, JSON, "allowedTopologies"),
    FIELD(mount_options, STRINGS, "mountOptions"),
    ANNOTATION(is_default, STRING, DEFAULT_STORAGE_CLASS_ANNOTATION),
    ANNOTATION(is_beta_default, STRING, BETA_DEFAULT_STORAGE_CLASS_ANNOTATION),
    LABEL(managed_by, MANAGED_BY_LABEL),
    FIELD(annotations, JSON, "metadata.annotations", .derive = class_annotations_to_keep),
    FIELD(allows_expansion, BOOL, "allowVolumeExpansion"),
    ANNOTATION(k3s_addon, STRING, K3S_ADDON_ANNOTATION),
    SCHEDULE_FIELDS,
};
const struct kube_kind storage_class_kind =
    KIND("storage.k8s.io/v1", "StorageClass", "storageclasses", storage_class_fields);
#undef THIS

static const struct json *true_readiness_of(const struct json *conditions)
{
    const struct json *ready = find_by(conditions, "type", "Ready");
    return str_eq(json_get_string(ready, "status"), "True") ? ready : NULL;
}

#define THIS struct node
static const struct kube_field node_fields[] = {
    FIELD(labels, JSON, "metadata.labels"),
    LABEL(store, HOSTPATH_TOPOLOGY_KEY),
    FIELD(lost_claims, STRING, "metadata.annotations", .member = LOST_CLAIMS_ANNOTATION),
    FIELD(boot_id, STRING, "status.nodeInfo.bootID"),
    FIELD(machine_id, STRING, "status.nodeInfo.machineID"),
    FIELD(ready, PRESENT, "status.conditions", .select = true_readiness_of),
};
const struct kube_kind node_kind = KIND("v1", "Node", "nodes", node_fields);
#undef THIS

static const struct json *first_uid_of(const struct json *owners)
{
    return json_member(json_first(owners), "uid");
}

#define THIS struct capacity
static const struct kube_field capacity_fields[] = {
    FIELD(class_name, STRING, "storageClassName"),
    FIELD(owner_uid, STRING, "metadata.ownerReferences", .select = first_uid_of),
    FIELD(bytes, QUANTITY, "capacity"),
};
const struct kube_kind capacity_kind =
    KIND("storage.k8s.io/v1", "CSIStorageCapacity", "csistoragecapacities", capacity_fields);
#undef THIS

static const struct json *group_uid_among(const struct json *owners)
{
    return json_member(find_by(owners, "kind", "VolumeGroupSnapshot"), "uid");
}

static const struct json *group_name_among(const struct json *owners)
{
    return json_member(find_by(owners, "kind", "VolumeGroupSnapshot"), "name");
}

static const struct json *unless_group_among(const struct json *owners)
{
    return group_uid_among(owners) ? NULL : owners;
}

#define THIS struct snapshot
static const struct kube_field snapshot_fields[] = {
    FIELD(source_claim, STRING, "spec.source.persistentVolumeClaimName"),
    FIELD(source_content, STRING, "spec.source.volumeSnapshotContentName"),
    FIELD(class_name, STRING, "spec.volumeSnapshotClassName"),
    FIELD(bound_content, STRING, "status.boundVolumeSnapshotContentName"),
    FIELD(error, STRING, "status.error.message"),
    LABEL(schedule_claim_uid, SCHEDULE_CLAIM_LABEL),
    LABEL(long_term_claim_uid, SCHEDULE_LONG_TERM_LABEL),
    ANNOTATION(due_ns, TIME, SCHEDULE_DUE_ANNOTATION),
    FIELD(restore_bytes, QUANTITY, "status.restoreSize"),
    FIELD(has_restore_size, PRESENT, "status.restoreSize"),
    FIELD(ready, BOOL, "status.readyToUse"),
    FIELD(has_ready, PRESENT, "status.readyToUse"),
    FIELD(was_cut, PRESENT, "status.creationTime"),
    FIELD(group_uid, STRING, "metadata.ownerReferences", .select = group_uid_among),
    FIELD(owning_group, STRING, "metadata.ownerReferences", .select = group_name_among),
    FIELD(other_owners, JSON, "metadata.ownerReferences", .select = unless_group_among),
    FIELD(group_name, STRING, "status.volumeGroupSnapshotName"),
};
const struct kube_kind snapshot_kind =
    KIND(SNAPSHOT_GROUP "/v1", "VolumeSnapshot", "volumesnapshots", snapshot_fields);
#undef THIS

#define THIS struct content
static const struct kube_field content_fields[] = {
    FIELD(driver, STRING, "spec.driver"),
    FIELD(deletion_policy, STRING, "spec.deletionPolicy"),
    FIELD(class_name, STRING, "spec.volumeSnapshotClassName"),
    FIELD(source_mode, STRING, "spec.sourceVolumeMode"),
    FIELD(source_volume, STRING, "spec.source.volumeHandle"),
    FIELD(source_handle, STRING, "spec.source.snapshotHandle"),
    FIELD(snapshot_namespace, STRING, "spec.volumeSnapshotRef.namespace"),
    FIELD(snapshot_name, STRING, "spec.volumeSnapshotRef.name"),
    FIELD(snapshot_uid, STRING, "spec.volumeSnapshotRef.uid"),
    ANNOTATION(store, STRING, STORE_ANNOTATION),
    FIELD(handle, STRING, "status.snapshotHandle"),
    FIELD(error, STRING, "status.error.message"),
    FIELD(error_time, STRING, "status.error.time"),
    FIELD(group_handle, STRING, "status.volumeGroupSnapshotHandle"),
    ANNOTATION(was_made_for_group, PRESENT, GROUP_HANDLE_ANNOTATION),
    FIELD(created_ns, INT, "status.creationTime"),
    FIELD(was_cut, PRESENT, "status.creationTime"),
    FIELD(restore_bytes, INT, "status.restoreSize"),
    FIELD(has_restore_size, PRESENT, "status.restoreSize"),
    FIELD(ready, BOOL, "status.readyToUse"),
    FIELD(has_status, PRESENT, "status"),
    ANNOTATION(being_created, PRESENT, BEING_CREATED_ANNOTATION),
    ANNOTATION(being_deleted, PRESENT, BEING_DELETED_ANNOTATION),
    ANNOTATION(allows_mode_change, BOOL, MODE_CHANGE_ANNOTATION),
};
const struct kube_kind content_kind =
    KIND(SNAPSHOT_GROUP "/v1", "VolumeSnapshotContent", "volumesnapshotcontents", content_fields);
#undef THIS

#define THIS struct snapshot_class
static const struct kube_field snapshot_class_fields[] = {
    FIELD(driver, STRING, "driver"),
    FIELD(deletion_policy, STRING, "deletionPolicy"),
    FIELD(parameters, JSON, "parameters"),
    ANNOTATION(is_default, STRING, DEFAULT_CLASS_ANNOTATION),
};
const struct kube_kind snapshot_class_kind = KIND(SNAPSHOT_GROUP "/v1", "VolumeSnapshotClass",
                                                  "volumesnapshotclasses", snapshot_class_fields);
#undef THIS

#define THIS struct group_snapshot
static const struct kube_field group_snapshot_fields[] = {
    FIELD(selector, JSON, "spec.source.selector"),
    FIELD(snapshot.source_content, STRING, "spec.source.volumeGroupSnapshotContentName"),
    FIELD(snapshot.class_name, STRING, "spec.volumeGroupSnapshotClassName"),
    FIELD(snapshot.bound_content, STRING, "status.boundVolumeGroupSnapshotContentName"),
    FIELD(snapshot.error, STRING, "status.error.message"),
    LABEL(snapshot.schedule_claim_uid, SCHEDULE_GROUP_KEY),
    ANNOTATION(snapshot.due_ns, TIME, SCHEDULE_DUE_ANNOTATION),
    FIELD(snapshot.ready, BOOL, "status.readyToUse"),
    FIELD(snapshot.has_ready, PRESENT, "status.readyToUse"),
    FIELD(snapshot.was_cut, PRESENT, "status.creationTime"),
};
const struct kube_kind group_snapshot_kind = KIND(GROUP_SNAPSHOT_GROUP "/v1", "VolumeGroupSnapshot",
                                                  "volumegroupsnapshots", group_snapshot_fields);
#undef THIS

static const struct json *first_of(const struct json *array)
{
    return json_first(array);
}

#define THIS struct group_content
static const struct kube_field group_content_fields[] = {
    FIELD(volume_handles, STRINGS, "spec.source.volumeHandles"),
    FIELD(source_members, STRINGS, "spec.source.groupSnapshotHandles.volumeSnapshotHandles"),
    FIELD(members, JSON, "status.volumeSnapshotInfoList"),
    ANNOTATION(secret_name, STRING, GROUP_SECRET_NAME_ANNOTATION),
    ANNOTATION(secret_namespace, STRING, GROUP_SECRET_NAMESPACE_ANNOTATION),
    FIELD(content.driver, STRING, "spec.driver"),
    FIELD(content.deletion_policy, STRING, "spec.deletionPolicy"),
    FIELD(content.class_name, STRING, "spec.volumeGroupSnapshotClassName"),
    FIELD(content.source_volume, STRING, "spec.source.volumeHandles", .select = first_of),
    FIELD(content.source_handle, STRING,
          "spec.source.groupSnapshotHandles.volumeGroupSnapshotHandle"),
    FIELD(content.snapshot_namespace, STRING, "spec.volumeGroupSnapshotRef.namespace"),
    FIELD(content.snapshot_name, STRING, "spec.volumeGroupSnapshotRef.name"),
    FIELD(content.snapshot_uid, STRING, "spec.volumeGroupSnapshotRef.uid"),
    ANNOTATION(content.store, STRING, STORE_ANNOTATION),
    FIELD(content.handle, STRING, "status.volumeGroupSnapshotHandle"),
    FIELD(content.error, STRING, "status.error.message"),
    FIELD(content.error_time, STRING, "status.error.time"),
    FIELD(content.created_ns, TIME, "status.creationTime"),
    FIELD(content.was_cut, PRESENT, "status.creationTime"),
    FIELD(content.ready, BOOL, "status.readyToUse"),
    ANNOTATION(content.being_deleted, PRESENT, GROUP_BEING_DELETED_ANNOTATION),
};
const struct kube_kind group_content_kind =
    KIND(GROUP_SNAPSHOT_GROUP "/v1", "VolumeGroupSnapshotContent", "volumegroupsnapshotcontents",
         group_content_fields);
#undef THIS

#define THIS struct snapshot_class
static const struct kube_field group_class_fields[] = {
    FIELD(driver, STRING, "driver"),
    FIELD(deletion_policy, STRING, "deletionPolicy"),
    FIELD(parameters, JSON, "parameters"),
    ANNOTATION(is_default, STRING, DEFAULT_GROUP_CLASS_ANNOTATION),
};
const struct kube_kind group_class_kind =
    KIND(GROUP_SNAPSHOT_GROUP "/v1", "VolumeGroupSnapshotClass", "volumegroupsnapshotclasses",
         group_class_fields);
#undef THIS

const struct kube_kind namespace_kind = {
    "v1", "Namespace", "namespaces", sizeof(struct kube_object), NULL, 0};

#define THIS struct lease
static const struct kube_field lease_fields[] = {
    FIELD(holder, STRING, "spec.holderIdentity"),
    FIELD(renewed_ns, TIME, "spec.renewTime"),
    FIELD(duration_seconds, INT, "spec.leaseDurationSeconds"),
};
const struct kube_kind lease_kind = KIND("coordination.k8s.io/v1", "Lease", "leases", lease_fields);
#undef THIS

static const struct json *claims_among(struct arena *arena, const struct json *volumes)
{
    struct json *names = json_new(arena, JSON_ARRAY);
    JSON_FOREACH (volume, volumes)
        if (json_get(volume, "persistentVolumeClaim.claimName"))
            json_append(names,
                        json_copy(arena, json_get(volume, "persistentVolumeClaim.claimName")));
    return names;
}

static const struct json *ephemeral_among(struct arena *arena, const struct json *volumes)
{
    struct json *names = json_new(arena, JSON_ARRAY);
    JSON_FOREACH (volume, volumes)
        if (json_member(volume, "ephemeral") && json_member(volume, "name"))
            json_append(names, json_copy(arena, json_member(volume, "name")));
    return names;
}

#define THIS struct pod
static const struct kube_field pod_fields[] = {
    FIELD(claims, STRINGS, "spec.volumes", .derive = claims_among),
    FIELD(ephemeral_volumes, STRINGS, "spec.volumes", .derive = ephemeral_among),
};
const struct kube_kind pod_kind = KIND("v1", "Pod", "pods", pod_fields);
#undef THIS

// By its name, since MicroShift's image is a bare digest; or by its image, without tag or digest.
static bool is_snapshot_controller(const struct json *container)
{
    static const char name[] = "snapshot-controller";
    const size_t name_length = sizeof(name) - 1;
    if (str_ends_with(json_get_string(container, "name"), name))
        return true;
    const char *image = str_or(json_get_string(container, "image"), "");
    const char *slash = strrchr(image, '/');
    const char *last_part = slash ? slash + 1 : image;
    size_t length = strcspn(last_part, ":@");
    return length >= name_length && !strncmp(last_part + length - name_length, name, name_length);
}

static const struct json *snapshot_controller_among(const struct json *containers)
{
    JSON_FOREACH (container, containers)
        if (is_snapshot_controller(container))
            return container;
    return NULL;
}

#define THIS struct deployment
static const struct kube_field deployment_fields[] = {
    FIELD(account, STRING, "spec.template.spec.serviceAccountName"),
    FIELD(wanted, INT, "spec.replicas"),
    FIELD(existing, INT, "status.replicas"),
    FIELD(available, INT, "status.availableReplicas"),
    FIELD(runs_snapshot_controller, PRESENT, "spec.template.spec.containers",
          .select = snapshot_controller_among),
};
const struct kube_kind deployment_kind =
    KIND("apps/v1", "Deployment", "deployments", deployment_fields);
#undef THIS

const char *claim_class_name(const struct claim *claim)
{
    return str_or(claim->beta_class_name, claim->class_name);
}

const char *snapshot_scheduled_for(const struct snapshot *snapshot)
{
    return str_or(snapshot->schedule_claim_uid, snapshot->long_term_claim_uid);
}

bool pv_is_reserved_for(const struct pv *pv, const struct claim *claim)
{
    return pv && str_eq(pv->claim_namespace, claim->meta.namespace) &&
           str_eq(pv->claim_name, claim->meta.name) &&
           (str_empty(pv->claim_uid) || str_eq(pv->claim_uid, claim->meta.uid));
}

struct json *deployment_access_review(struct arena *arena, const struct deployment *deployment)
{
    const char *namespace = deployment->meta.namespace;
    return json_build(
        arena,
        "{apiVersion: 'authorization.k8s.io/v1', kind: SubjectAccessReview, spec: {user: %s, "
        "groups: ['system:authenticated', 'system:serviceaccounts', %s], resourceAttributes: "
        "{verb: update, group: %s, resource: %s}}}",
        arena_printf(arena, "system:serviceaccount:%s:%s", namespace,
                     str_or(deployment->account, "default")),
        arena_printf(arena, "system:serviceaccounts:%s", namespace), SNAPSHOT_GROUP,
        content_kind.plural);
}
