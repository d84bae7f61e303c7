// The snapshot controller: VolumeSnapshots, their contents and their source claims.
#include "rows.h"

#define HELD_CLAIM BOUND "claim: {finalizers: [" CLAIM_SOURCE_FINALIZER "]};"
#define NEW BOUND "snapshot: {" NO_STATUS "}, snapshot_class: {};"
#define AWAITING_DRIVER NEW "content: {" NOT_TAKEN "};"
#define PRE_PROVISIONED                                                                            \
    "snapshot: {claim: null, content: snapcontent-s1}, content: {volume: null, source_handle: "    \
    "snapshot-s1." MY_STORE "};"
#define DELETED READY_SNAPSHOT "snapshot: {deleting: true};"
#define RELEASED DELETED "content: {being_deleted: 'yes'};"
#define RESTORING                                                                                  \
    "claim 2: {" PENDING ", source: {apiGroup: " SNAPSHOT_GROUP                                    \
    ", kind: VolumeSnapshot, name: snap1}};"
#define FOREIGN "content: {driver: other};"

#define PATCH_SNAPSHOT "PATCH VolumeSnapshot ns/snap1"
#define PATCH_CONTENT "PATCH VolumeSnapshotContent snapcontent-s1"
#define STATUS_FAILED " | on failure SnapshotStatusUpdateFailed"
#define ERROR(reason)                                                                              \
    PATCH_SNAPSHOT "/status {status:{readyToUse:false,error:*}} | " reason ": *" STATUS_FAILED
// No node owns the snapshot's data.
#define LEADERS_ERROR(reason)                                                                      \
    PATCH_SNAPSHOT "/status {status:{readyToUse:false,error:*}} | lease | " reason                 \
                   ": *" STATUS_FAILED
#define PROTECT(finalizers)                                                                        \
    PATCH_SNAPSHOT " {metadata:{finalizers:[" finalizers "]},spec:{*}} | on failure *"
#define BOTH_FINALIZERS SNAPSHOT_SOURCE_FINALIZER "," SNAPSHOT_BOUND_FINALIZER
#define HOLD_CLAIM                                                                                 \
    "PATCH PersistentVolumeClaim ns/data1 {metadata:{finalizers:[" CLAIM_SOURCE_FINALIZER "]}}"
#define FREE_CLAIM "PATCH PersistentVolumeClaim ns/data1 {metadata:{finalizers:[]}}"
#define AWAIT_DRIVER PATCH_SNAPSHOT "/status * | delay 10000" STATUS_FAILED
#define MARK_RELEASED                                                                              \
    PATCH_CONTENT " {metadata:{annotations:{" BEING_DELETED_ANNOTATION                             \
                  ":yes},finalizers:[" CONTENT_FINALIZER "]}}"
#define MARK_DELETED_ONE_RELEASED                                                                  \
    PATCH_CONTENT " {metadata:{annotations:{" BEING_DELETED_ANNOTATION ":yes}}}"
#define DELETE_CONTENT "DELETE VolumeSnapshotContent snapcontent-s1"
#define DELETE_FAILED " | on failure SnapshotContentObjectDeleteError"
#define FREE_SNAPSHOT PATCH_SNAPSHOT " {metadata:{finalizers:[]}}"

// clang-format off
static const struct row snapshot_rows[] = {
    {"a snapshot that has gone needs nothing",
     "content: {}",
     "done"},
    {"a ready snapshot needs nothing",
     BOUND READY_SNAPSHOT,
     "done"},
    {"a member of a group is left to its controller",
     RELEASED "snapshot: {owners: [{kind: VolumeGroupSnapshot}]}",
     "done"},
    {"nothing is done while another controller runs",
     RELEASED "run: {snapshot_controller: false}",
     "done"},
    {"a snapshot needs exactly one source",
     NEW "snapshot: {content: x}",
     ERROR("SnapshotValidationError")},
    {"a new snapshot is protected first",
     NEW "snapshot: {finalizers: []}",
     PROTECT(BOTH_FINALIZERS)},
    {"the default class is written into the snapshot",
     NEW "snapshot: {class: null}, snapshot_class: {default: 'true'}",
     PATCH_SNAPSHOT " {*,spec:{volumeSnapshotClassName:snaps}} | on failure *"},
    {"two default classes are refused",
     NEW "snapshot: {class: null}, snapshot_class: {default: 'true'}, "
     "snapshot_class 2: {name: more, default: 'true'}",
     ERROR("SetDefaultSnapshotClassFailed")},
    {"the claim is protected next",
     NEW,
     HOLD_CLAIM " | on failure ErrorPVCFinalizer"},
    {"then the content is made",
     NEW HELD_CLAIM,
     "POST VolumeSnapshotContent snapcontent-s1 {*source:{volumeHandle:pvc-c1},*"
     "deletionPolicy:Delete*} | CreatingSnapshot: *"},
    {"a claim that is being deleted gets no snapshot",
     NEW "claim: {deleting: true}",
     ERROR("ErrorPVCFinalizer")},
    {"a class of another driver is refused",
     NEW "snapshot_class: {driver: other}",
     ERROR("SnapshotContentCreationFailed")},
    {"a missing claim is looked for afresh",
     NEW "claim: null",
     "GET PersistentVolumeClaim ns/data1"},
    {"a missing claim is reported",
     NEW "claim: null, reread: {claim: ns/data1}",
     LEADERS_ERROR("SnapshotPVCSourceMissing")},
    {"a snapshot that was once taken is not taken again",
     HELD_CLAIM "snapshot: {}, snapshot_class: {}",
     "GET VolumeSnapshotContent snapcontent-s1"},
    {"a missing content is reported",
     BOUND "snapshot: {}, reread: {content: snapcontent-s1}",
     ERROR("SnapshotContentMissing")},
    {"a missing pre-provisioned content is not made",
     "snapshot: {" NO_STATUS ", claim: null, content: x}",
     "GET VolumeSnapshotContent x"},
    {"a content name that cannot exist is not looked for",
     "snapshot: {claim: null, content: ../x}",
     LEADERS_ERROR("SnapshotContentMissing")},

    {"the binding is shown only if the driver takes its time",
     AWAITING_DRIVER HELD_CLAIM,
     AWAIT_DRIVER},
    {"a claim that lost its finalizer too early gets it back",
     AWAITING_DRIVER,
     HOLD_CLAIM},
    {"a claim that is being deleted gets no finalizer",
     AWAITING_DRIVER "claim: {deleting: true}",
     AWAIT_DRIVER},
    {"a claim that has gone gets no finalizer",
     AWAITING_DRIVER "claim: null",
     AWAIT_DRIVER},
    {"a snapshot that was cut needs no claim",
     AWAITING_DRIVER "snapshot: {cut: '2026-01-01T00:00:00Z'}",
     AWAIT_DRIVER},
    {"a snapshot that is ready needs no claim",
     AWAITING_DRIVER "snapshot: {ready: true}",
     AWAIT_DRIVER},
    {"the content's status is copied",
     NEW "content: {}",
     PATCH_SNAPSHOT "/status {status:{*readyToUse:true,*restoreSize:1Gi,error:null}}"
     " | SnapshotCreated: * | SnapshotReady: *" STATUS_FAILED},
    {"policy Delete brings the second finalizer",
     READY_SNAPSHOT "snapshot: {finalizers: [" SNAPSHOT_SOURCE_FINALIZER "]}",
     PROTECT(BOTH_FINALIZERS)},
    {"policy Retain needs the first finalizer",
     READY_SNAPSHOT "snapshot: {finalizers: []}, content: {policy: Retain}",
     PROTECT(SNAPSHOT_SOURCE_FINALIZER)},
    {"policy Retain needs no second finalizer",
     READY_SNAPSHOT "snapshot: {finalizers: [" SNAPSHOT_SOURCE_FINALIZER "]}, "
     "content: {policy: Retain}",
     "done"},
    {"a free pre-provisioned content is bound",
     PRE_PROVISIONED "content: {snapshot_uid: null}",
     PATCH_CONTENT " {*spec:{volumeSnapshotRef:{uid:s1},*}} | on failure SnapshotBindFailed"},
    {"a content that has another snapshot is not taken from it",
     PRE_PROVISIONED "content: {snapshot_uid: s2}",
     ERROR("SnapshotMisbound")},
    {"a content that is being deleted is not bound",
     PRE_PROVISIONED "snapshot: {" NO_STATUS "}, content: {snapshot_uid: null, deleting: true}",
     ERROR("SnapshotContentMisbound")},
    {"a content meant for another name is not bound",
     PRE_PROVISIONED "content: {snapshot_uid: null, snapshot: other}",
     ERROR("SnapshotMisbound")},
    {"a content meant for another namespace is not bound",
     PRE_PROVISIONED "content: {snapshot_uid: null, snapshot_namespace: other}",
     ERROR("SnapshotMisbound")},
    {"a content made for a claim is not pre-provisioned",
     READY_SNAPSHOT "snapshot: {claim: null, content: snapcontent-s1}",
     ERROR("SnapshotContentMismatch")},
    {"a pre-provisioned content does not serve a claim's snapshot",
     PRE_PROVISIONED "snapshot: {claim: data1, content: null}",
     ERROR("SnapshotContentMismatch")},

    {"a deleted snapshot releases its content first",
     DELETED,
     MARK_RELEASED},
    {"a content that is being deleted gets no new finalizer",
     DELETED "content: {deleting: true}",
     MARK_DELETED_ONE_RELEASED},
    {"a released content with policy Delete is deleted",
     RELEASED,
     DELETE_CONTENT DELETE_FAILED},
    {"the source finalizer alone keeps the deletion going",
     RELEASED "snapshot: {finalizers: [" SNAPSHOT_SOURCE_FINALIZER "]}",
     DELETE_CONTENT DELETE_FAILED},
    {"the bound finalizer alone keeps the deletion going",
     RELEASED "snapshot: {finalizers: [" SNAPSHOT_BOUND_FINALIZER "]}",
     DELETE_CONTENT DELETE_FAILED},
    {"a snapshot without either finalizer deletes nothing",
     RELEASED "snapshot: {finalizers: [other]}",
     "done"},
    {"a snapshot that is not deleted deletes nothing",
     RELEASED "snapshot: {deleting: null}",
     "done"},
    {"a released content with policy Retain stays",
     RELEASED "content: {policy: Retain}",
     FREE_SNAPSHOT},
    {"the snapshot waits for its content to go",
     RELEASED "content: {deleting: true}",
     "done"},
    {"another snapshot's content is not deleted",
     RELEASED "content: {snapshot_uid: s2}, reread: {content: snapcontent-s1}",
     FREE_SNAPSHOT},
    {"a content that names the UID under another name is not deleted",
     RELEASED "content: {snapshot: other}, reread: {content: snapcontent-s1}",
     FREE_SNAPSHOT},
    {"a content that names the UID in another namespace is not deleted",
     RELEASED "content: {snapshot_namespace: other}, reread: {content: snapcontent-s1}",
     FREE_SNAPSHOT},
    {"a deleted snapshot's missing content is looked for afresh",
     DELETED "content: null",
     "GET VolumeSnapshotContent snapcontent-s1"},
    {"a deleted snapshot's impossible content is not looked for",
     "snapshot: {deleting: true, claim: null, content: ../x}",
     FREE_SNAPSHOT " | lease"},
    {"the claim is freed before the snapshot goes",
     RELEASED HELD_CLAIM "content: {policy: Retain}",
     FREE_CLAIM},
    {"a claim that is being restored holds the snapshot",
     DELETED RESTORING,
     "done | SnapshotDeletePending: claim data2 is to be restored *"},
    {"a restore does not hold a snapshot that is not ready",
     DELETED RESTORING "snapshot: {ready: false}",
     MARK_RELEASED},
    {"a restore that is being deleted does not hold the snapshot",
     DELETED RESTORING "claim 2: {deleting: true}",
     MARK_RELEASED},
    {"a restore that is bound does not hold the snapshot",
     DELETED RESTORING "claim 2: {phase: Bound}",
     MARK_RELEASED},
    {"a restore in another namespace does not hold the snapshot",
     DELETED RESTORING "claim 2: {namespace: other}",
     MARK_RELEASED},
    {"a restore of another snapshot does not hold this one",
     DELETED RESTORING "claim 2: {source: {apiGroup: " SNAPSHOT_GROUP
     ", kind: VolumeSnapshot, name: b}}",
     MARK_RELEASED},
    {"a source of another kind does not hold the snapshot",
     DELETED RESTORING "claim 2: {source: {apiGroup: " SNAPSHOT_GROUP
     ", kind: Other, name: snap1}}",
     MARK_RELEASED},
    {"a source of another group does not hold the snapshot",
     DELETED RESTORING "claim 2: {source: {apiGroup: other, kind: VolumeSnapshot, name: snap1}}",
     MARK_RELEASED},

    {"another driver's content is deleted by the Lease's holder",
     RELEASED FOREIGN,
     DELETE_CONTENT " | lease" DELETE_FAILED},
    {"another node gets a head start on its own content",
     RELEASED "content: {handle: snapshot-s1." OTHER_STORE "}",
     DELETE_CONTENT " | delay 5000 | lease" DELETE_FAILED},
    {"waiting needs no Lease",
     RELEASED FOREIGN "content: {deleting: true}",
     "done"},
    {"a daemon with no store owns no content",
     RELEASED FOREIGN "run: {has_store: false}",
     DELETE_CONTENT " | lease" DELETE_FAILED},
    {"a daemon with no store does not look for the volume",
     RELEASED "content: {" NOT_TAKEN ", store: null}, run: {has_store: false}",
     DELETE_CONTENT " | lease" DELETE_FAILED},
    {"a deleted snapshot does not wait for a CRD that has gone",
     RELEASED "caches: {snapshot_class: not_served}",
     DELETE_CONTENT DELETE_FAILED},
};

#define DELETED_CONTENT "content: {deleting: true};"
#define SNAPSHOT_IS_GONE DELETED_CONTENT "reread: {snapshot: ns/snap1};"

static const struct row content_rows[] = {
    {"a content that has gone needs nothing",
     "snapshot: {}",
     "done"},
    {"a bound content gets its finalizer",
     "content: {finalizers: []}",
     PATCH_CONTENT " {metadata:{finalizers:[" CONTENT_FINALIZER "]}}"},
    {"an unbound content gets no finalizer",
     "content: {finalizers: [], snapshot_uid: null}",
     "done"},
    {"absence of its snapshot does not release a content",
     "content: {}, reread: {snapshot: ns/snap1}",
     "done"},
    {"a deleted content is not released while its snapshot exists",
     SNAPSHOT_IS_GONE "snapshot: {}",
     "done"},
    {"a deleted content's snapshot is looked for afresh",
     DELETED_CONTENT,
     "GET VolumeSnapshot ns/snap1"},
    {"a deleted content whose snapshot has gone is released",
     SNAPSHOT_IS_GONE,
     MARK_DELETED_ONE_RELEASED},
    {"a later snapshot of the name does not hold a deleted content",
     SNAPSHOT_IS_GONE "snapshot: {uid: s2}",
     MARK_DELETED_ONE_RELEASED},
    {"a content is released only once",
     SNAPSHOT_IS_GONE "content: {being_deleted: 'yes'}",
     "done"},
    {"a content that was deleted by force is not released",
     SNAPSHOT_IS_GONE "content: {finalizers: [other]}",
     "done"},
    {"a snapshot without a name is not looked for",
     DELETED_CONTENT "content: {snapshot: null}",
     MARK_DELETED_ONE_RELEASED},
    {"a snapshot without a namespace is not looked for",
     DELETED_CONTENT "content: {snapshot_namespace: null}",
     MARK_DELETED_ONE_RELEASED},
    {"a snapshot with an impossible name is not looked for",
     DELETED_CONTENT "content: {snapshot: ../x}",
     MARK_DELETED_ONE_RELEASED},
    {"a snapshot in an impossible namespace is not looked for",
     DELETED_CONTENT "content: {snapshot_namespace: ../x}",
     MARK_DELETED_ONE_RELEASED},
    {"a deleted content does not wait for a CRD that has gone",
     SNAPSHOT_IS_GONE "caches: {snapshot: not_served}",
     MARK_DELETED_ONE_RELEASED},
};

#define UNREADY HELD_CLAIM "snapshot: {" NO_STATUS "};"

static const struct row source_claim_rows[] = {
    {"a claim that has gone needs nothing",
     "snapshot: {}",
     "done"},
    {"a claim without the finalizer needs nothing",
     BOUND,
     "done"},
    {"a claim with no snapshot is freed",
     HELD_CLAIM,
     FREE_CLAIM},
    {"a snapshot that is not ready holds its claim",
     UNREADY,
     "done"},
    {"a snapshot that failed before the cut holds its claim",
     UNREADY "snapshot: {error: it broke}",
     "done"},
    {"a snapshot that is cut but not ready holds its claim",
     UNREADY "snapshot: {cut: '2026-01-01T00:00:00Z'}",
     "done"},
    {"a snapshot that failed after the cut frees its claim",
     UNREADY "snapshot: {cut: '2026-01-01T00:00:00Z', error: it broke}",
     FREE_CLAIM},
    {"a ready scheduled snapshot frees its claim",
     HELD_CLAIM "snapshot: {scheduled_for: c1}",
     FREE_CLAIM},
    {"a deleted snapshot frees its claim",
     UNREADY "snapshot: {deleting: true}",
     FREE_CLAIM},
    {"a snapshot that is not protected yet does not hold its claim",
     UNREADY "snapshot: {finalizers: []}",
     FREE_CLAIM},
    {"an unbound claim is freed by the Lease's holder",
     HELD_CLAIM "claim: {phase: Pending}",
     FREE_CLAIM " | lease"},
    {"a claim whose PV has another claim is freed by the Lease's holder",
     HELD_CLAIM "pv: {claim_uid: c2}",
     FREE_CLAIM " | lease"},
    {"a claim whose PV has gone is freed by the Lease's holder",
     HELD_CLAIM "pv: null",
     FREE_CLAIM " | lease"},
    {"a deleted claim does not wait for a CRD that has gone",
     HELD_CLAIM "claim: {deleting: true}, caches: {snapshot: not_served}",
     FREE_CLAIM},
};
// clang-format on

TABLE(snapshot, SNAPSHOT, "ns/snap1", snapshot_rows);
TABLE(content, CONTENT, "snapcontent-s1", content_rows);
TABLE(source_claim, SOURCE_CLAIM, "ns/data1", source_claim_rows);
