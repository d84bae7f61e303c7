// The finalizers, annotations and labels that the controllers share with upstream's components,
// and Orlop's own. Objects carry them across releases, so none ever changes.
#pragma once

#include "base/names.h"

#define SNAPSHOT_GROUP "snapshot.storage.k8s.io"
#define GROUP_SNAPSHOT_GROUP "groupsnapshot.storage.k8s.io"
#define GROUP_PREFIX "groupsnapshot.storage.kubernetes.io/"
#define SNAPSHOT_PREFIX "snapshot.storage.kubernetes.io/"
// Holds the Lease and the capacity objects.
#define DAEMON_NAMESPACE "kube-system"

#define PV_FINALIZER "external-provisioner.volume.kubernetes.io/finalizer"
#define CLAIM_SOURCE_FINALIZER SNAPSHOT_PREFIX "pvc-as-source-protection"
#define SNAPSHOT_SOURCE_FINALIZER SNAPSHOT_PREFIX "volumesnapshot-as-source-protection"
#define SNAPSHOT_BOUND_FINALIZER SNAPSHOT_PREFIX "volumesnapshot-bound-protection"
#define CONTENT_FINALIZER SNAPSHOT_PREFIX "volumesnapshotcontent-bound-protection"
#define SNAPSHOT_IN_GROUP_FINALIZER SNAPSHOT_PREFIX "volumesnapshot-in-group-protection"
#define GROUP_FINALIZER GROUP_PREFIX "volumegroupsnapshot-bound-protection"
#define GROUP_CONTENT_FINALIZER GROUP_PREFIX "volumegroupsnapshotcontent-bound-protection"

#define PROVISIONER_ANNOTATION "volume.kubernetes.io/storage-provisioner"
#define BETA_PROVISIONER_ANNOTATION "volume.beta.kubernetes.io/storage-provisioner"
#define SELECTED_NODE_ANNOTATION "volume.kubernetes.io/selected-node"
#define NO_NODE_EXPANSION_ANNOTATION "volume.kubernetes.io/node-expansion-not-required"
#define PROVISIONED_BY_ANNOTATION "pv.kubernetes.io/provisioned-by"
#define DEFAULT_CLASS_ANNOTATION SNAPSHOT_PREFIX "is-default-class"
#define DEFAULT_STORAGE_CLASS_ANNOTATION "storageclass.kubernetes.io/is-default-class"
#define K3S_ADDON_ANNOTATION "objectset.rio.cattle.io/owner-name"
#define BETA_DEFAULT_STORAGE_CLASS_ANNOTATION "storageclass.beta.kubernetes.io/is-default-class"
#define BEING_CREATED_ANNOTATION SNAPSHOT_PREFIX "volumesnapshot-being-created"
#define BEING_DELETED_ANNOTATION SNAPSHOT_PREFIX "volumesnapshot-being-deleted"
#define MODE_CHANGE_ANNOTATION SNAPSHOT_PREFIX "allow-volume-mode-change"
#define SECRET_NAME_ANNOTATION SNAPSHOT_PREFIX "deletion-secret-name"
#define SECRET_NAMESPACE_ANNOTATION SNAPSHOT_PREFIX "deletion-secret-namespace"
#define DEFAULT_GROUP_CLASS_ANNOTATION GROUP_PREFIX "is-default-class"
#define GROUP_BEING_DELETED_ANNOTATION GROUP_PREFIX "volumegroupsnapshot-being-deleted"
#define GROUP_SECRET_NAME_ANNOTATION GROUP_PREFIX "deletion-secret-name"
#define GROUP_SECRET_NAMESPACE_ANNOTATION GROUP_PREFIX "deletion-secret-namespace"
// On a member's content. It keeps a driver's sidecar from taking a snapshot for it.
#define GROUP_HANDLE_ANNOTATION GROUP_SNAPSHOT_GROUP "/volumeGroupSnapshotHandle"
// With the group's UID, the name under which its driver is asked for it.
#define GROUP_NAME_PREFIX "groupsnapshot-"
#define CONTENT_NODE_LABEL SNAPSHOT_PREFIX "managed-by"
#define CAPACITY_DRIVER_LABEL "csi.storage.k8s.io/drivername"
#define CAPACITY_MANAGER_LABEL "csi.storage.k8s.io/managed-by"

#define RESIZING_CONDITION "Resizing"
#define RESIZE_ERROR_CONDITION "ControllerResizeError"

// On a content, or a PersistentVolume without the store's affinity: the store that has its data.
#define STORE_ANNOTATION HOSTPATH_DRIVER "/store"

// On a claim whose name a lost volume bears: what to do about that.
#define RECOVERY_ANNOTATION HOSTPATH_DRIVER "/recovery"
#define RECOVERY_ADOPT "adopt"
#define RECOVERY_START_EMPTY "start-empty"
// On a Node: the claims whose volumes its store has and the cluster has lost.
#define LOST_CLAIMS_ANNOTATION HOSTPATH_DRIVER "/lost-claims"

// Starts the name of a content that adoption has made.
#define ADOPTED_CONTENT_PREFIX "adopted-"

// On the old PersistentVolume of a migration: "started", and at the end "done".
#define MIGRATION_STATE_LABEL "migration.orlop/state"
// With that object's UID, the id of the new volume.
#define MIGRATED_PREFIX "migrated-"

// Starts the id of a volume that was restored from a backup.
#define RESTORED_PREFIX "restored-"

// On a claim or its class.
#define BACKUP_PREFIX "backup.orlop/"
#define BACKUP_SKIP_ANNOTATION "backup.orlop/skip"
#define BACKUP_EXCLUDE_ANNOTATION "backup.orlop/exclude"
#define BACKUP_CONSISTENCY_ANNOTATION "backup.orlop/consistency"
#define SCHEDULE_PREFIX "schedule.orlop/"
#define SCHEDULE_INTERVAL_ANNOTATION "schedule.orlop/interval"
#define SCHEDULE_AT_ANNOTATION "schedule.orlop/at"
#define SCHEDULE_KEEP_ANNOTATION "schedule.orlop/keep"
#define SCHEDULE_KEEP_MIN_ANNOTATION "schedule.orlop/keep-min"
#define SCHEDULE_KEEP_DAILY_ANNOTATION "schedule.orlop/keep-daily"
#define SCHEDULE_KEEP_WEEKLY_ANNOTATION "schedule.orlop/keep-weekly"
#define SCHEDULE_KEEP_MONTHLY_ANNOTATION "schedule.orlop/keep-monthly"
#define SCHEDULE_CLASS_ANNOTATION "schedule.orlop/snapshot-class"
// Also the label on the group snapshots that a schedule makes.
#define SCHEDULE_GROUP_KEY "schedule.orlop/group"
// Orlop puts this on a group's claims.
#define SCHEDULE_MEMBER_LABEL "schedule.orlop/member-of"
// On the snapshots that a schedule makes.
#define SCHEDULE_CLAIM_LABEL "schedule.orlop/claim-uid"
#define SCHEDULE_LONG_TERM_LABEL "schedule.orlop/long-term-claim-uid" // takes the former's place
#define SCHEDULE_DUE_ANNOTATION "schedule.orlop/due"
