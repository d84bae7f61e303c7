// The fields that the controllers use of each kind of object.
#pragma once

#include "kube/object.h"
#include "model/names.h"

enum period { DAILY, WEEKLY, MONTHLY, PERIODS };

struct schedule_annotations {
    const char *interval, *at, *keep, *snapshot_class, *keep_min, *group;
    const char *keep_periods[PERIODS];
    const char *unknown_key; // one that has the prefix and is none of those
    const char *group_label; // the group is easily taken for a label, so that counts too
};

struct claim {
    struct kube_object meta;
    const char *class_name, *beta_class_name, *pv_name, *phase;
    const char *provisioner, *beta_provisioner, *selected_node;
    const char *const *access_modes;
    const char *volume_mode, *attributes_class;
    const char *source_group, *source_kind, *source_name, *source_namespace;
    // JSON. claim_description.h has the
    // form of the second.
    const char *labels, *annotations;
    const char *resize_error, *recovery, *member_of, *owning_pod;
    int64_t requested_bytes, limit_bytes, capacity_bytes, allocated_bytes;
    struct schedule_annotations schedule;
    bool has_selector, is_resizing;
};

struct pv {
    struct kube_object meta;
    const char *driver, *handle;
    const char *store;            // from the affinity, for Orlop's driver
    const char *noted_store;      // for a hand-written one without that affinity
    const char *foreign_affinity; // JSON: the node selector terms, for other drivers
    const char *phase, *reclaim_policy, *class_name, *volume_mode;
    const char *claim_namespace, *claim_name, *claim_uid;
    const char *migration_state;
    int64_t capacity_bytes;
};

struct storage_class {
    struct kube_object meta;
    const char *provisioner, *binding_mode, *reclaim_policy;
    const char *parameters, *allowed_topologies; // JSON
    const char *const *mount_options;
    const char *is_default, *is_beta_default, *managed_by;
    const char *k3s_addon;   // the manifest from which k3s applies it
    const char *annotations; // JSON: those that its claims inherit
    bool allows_expansion;
    struct schedule_annotations schedule;
};

struct node {
    struct kube_object meta;
    const char *labels; // JSON
    const char *store, *lost_claims;
    const char *boot_id, *machine_id;
    bool ready;
};

struct capacity {
    struct kube_object meta;
    const char *class_name, *owner_uid;
    int64_t bytes;
};

struct snapshot {
    struct kube_object meta;
    const char *source_claim, *source_content, *class_name;
    const char *bound_content, *error;
    const char *schedule_claim_uid, *long_term_claim_uid; // read them with snapshot_scheduled_for
    const char *group_uid, *owning_group;                 // from its owner reference
    const char *group_name;                               // from its status
    const char *other_owners;                             // JSON, while no group owns it
    int64_t restore_bytes, due_ns;
    bool ready, has_ready, has_restore_size, was_cut;
};

struct content {
    struct kube_object meta;
    const char *driver, *deletion_policy, *class_name, *source_mode;
    const char *source_volume, *source_handle; // one of the two is set
    const char *snapshot_namespace, *snapshot_name, *snapshot_uid;
    const char *store;
    const char *handle, *group_handle, *error, *error_time;
    int64_t created_ns, restore_bytes;
    bool ready, has_status, has_restore_size, was_cut;
    bool being_created, being_deleted, allows_mode_change, was_made_for_group;
};

// A group has much of a single snapshot's shape, so code for those can read it too.
struct group_snapshot {
    struct snapshot snapshot; // `schedule_claim_uid` is the name of its schedule's group
    const char *selector;     // JSON
};

struct group_content {
    struct content content; // `source_volume` is the first of the volumes
    const char *const *volume_handles;
    const char *const *source_members; // the snapshot handles of a pre-provisioned one
    const char *members;               // JSON: what the driver reports of each
    const char *secret_name, *secret_namespace;
};

// Also a VolumeGroupSnapshotClass.
struct snapshot_class {
    struct kube_object meta;
    const char *driver, *deletion_policy;
    const char *parameters; // JSON
    const char *is_default;
};

struct lease {
    struct kube_object meta;
    const char *holder;
    int64_t renewed_ns, duration_seconds;
};

struct deployment {
    struct kube_object meta;
    const char *account;
    int64_t wanted, existing, available;
    bool runs_snapshot_controller;
};

// Only those that are pending on this node are watched.
struct pod {
    struct kube_object meta;
    const char *const *claims;
    const char *const *ephemeral_volumes; // each has a claim named POD-VOLUME
};

extern const struct kube_kind pod_kind, claim_kind, pv_kind, storage_class_kind, node_kind,
    capacity_kind, snapshot_kind, content_kind, snapshot_class_kind, lease_kind, deployment_kind,
    namespace_kind, group_snapshot_kind, group_content_kind, group_class_kind;

// The beta annotation overrides the field, as it does for Kubernetes.
const char *claim_class_name(const struct claim *claim);
// The UID of the claim whose schedule may prune it, or NULL.
const char *snapshot_scheduled_for(const struct snapshot *snapshot);
// Whether the object's claimRef would have Kubernetes bind it to this claim. `pv` may be NULL.
bool pv_is_reserved_for(const struct pv *pv, const struct claim *claim);

#define ACCESS_REVIEW_PATH "/apis/authorization.k8s.io/v1/subjectaccessreviews"
// Asks whether the Deployment's pods may update contents, as a snapshot controller must.
struct json *deployment_access_review(struct arena *arena, const struct deployment *deployment);
