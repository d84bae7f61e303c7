// The snapshot controller's part in groups: VolumeGroupSnapshots, their contents and their members.
#include "rows.h"

#define MEMBER(n) "snapshot-" HASH_##n
#define MEMBER_CONTENT(n) "snapcontent-" HASH_##n
#define TIMES_8(text) text text text text text text text text

#define NEW                                                                                        \
    BOTH_BOUND "claim: {app: db}, claim 2: {app: db}, group: {" NO_GROUP_STATUS                    \
               "}, group_class: {};"
#define LISTED NEW "reread: {selected: app=db};"
#define AWAITING_DRIVER NEW "group_content: {" GROUP_NOT_TAKEN "};"
#define TAKEN NEW "group_content: {};"
#define UNBOUND_MEMBER "member_content: {snapshot_uid: null, finalizers: []};"
// The group's status shows all but that it is ready.
#define ALL_BUT_READY READY_GROUP "group: {ready: false};"
#define PRE_PROVISIONED                                                                            \
    "group: {selector: null, content: groupsnapcontent-g1}, group_content: {" IMPORTED "};"
#define IMPORTED_MEMBER                                                                            \
    "snapshot: {claim: null, content: snapcontent-s1}, content: {volume: null, "                   \
    "source_handle: " MEMBER_ID(1) "};"
#define DELETED READY_GROUP "group: {deleting: true};"
#define RELEASED DELETED "group_content: {being_deleted: 'yes'};"
#define EMPTIED                                                                                    \
    RELEASED "member: null, member 2: null, member_content: null, member_content 2: null;"
#define RESTORING                                                                                  \
    "claim 3: {" PENDING ", source: {apiGroup: " SNAPSHOT_GROUP                                    \
    ", kind: VolumeSnapshot, name: " MEMBER(1) "}};"
#define OWN_ONLY "run: {snapshots_of: own};"

#define PATCH_GROUP "PATCH VolumeGroupSnapshot ns/group1"
#define PATCH_CONTENT "PATCH VolumeGroupSnapshotContent groupsnapcontent-g1"
#define STATUS_FAILED " | on failure GroupSnapshotStatusUpdateFailed"
#define ERROR_STATUS PATCH_GROUP "/status {status:{readyToUse:false,error:*}}"
#define ERROR(event) ERROR_STATUS " | " event "*" STATUS_FAILED
// No node owns the group's data.
#define LEADERS_ERROR(event) ERROR_STATUS " | lease | " event "*" STATUS_FAILED
#define NOT_MADE "GroupSnapshotContentCreationFailed: "
#define STATUS(fields)                                                                             \
    PATCH_GROUP "/status {status:{boundVolumeGroupSnapshotContentName:groupsnapcontent-g1," fields \
                "}}"
#define UNREADY STATUS("readyToUse:false,error:null") STATUS_FAILED
#define PROTECT(spec)                                                                              \
    PATCH_GROUP " {metadata:{finalizers:[" GROUP_FINALIZER "]},spec:{" spec "}} | on failure *"
#define CREATE(handles)                                                                            \
    "POST VolumeGroupSnapshotContent groupsnapcontent-g1 {*source:{volumeHandles:[" handles        \
    "]},*deletionPolicy:Delete*} | CreatingGroupSnapshot: *"
#define OWNER "{apiVersion:" GROUP_SNAPSHOT_GROUP "/v1,kind:VolumeGroupSnapshot,name:group1,uid:g1}"
#define FILL_MEMBER                                                                                \
    "PATCH VolumeSnapshotContent " MEMBER_CONTENT(1) "/status {status:{snapshotHandle:" MEMBER_ID( \
        1) ",volumeGroupSnapshotHandle:" GROUP_ID ",readyToUse:true,error:null}}"
#define BIND_MEMBER                                                                                \
    "PATCH VolumeSnapshotContent " MEMBER_CONTENT(1) " {metadata:{finalizers:[" CONTENT_FINALIZER  \
                                                     "]},spec:{volumeSnapshotRef:{uid:m1}}}"
#define MARK_RELEASED                                                                              \
    PATCH_CONTENT " {metadata:{annotations:{" GROUP_BEING_DELETED_ANNOTATION                       \
                  ":yes},finalizers:[" GROUP_CONTENT_FINALIZER "]}}"
#define MARK_DELETED_ONE_RELEASED                                                                  \
    PATCH_CONTENT " {metadata:{annotations:{" GROUP_BEING_DELETED_ANNOTATION ":yes}}}"
#define DELETE_MEMBER "DELETE VolumeSnapshot ns/" MEMBER(1)
#define DELETE_MEMBER_CONTENT "DELETE VolumeSnapshotContent " MEMBER_CONTENT(1)
#define DELETE_CONTENT                                                                             \
    "DELETE VolumeGroupSnapshotContent groupsnapcontent-g1 | on failure "                          \
    "GroupSnapshotContentObjectDeleteError"
#define GET_CONTENT "GET VolumeGroupSnapshotContent groupsnapcontent-g1"
#define FREE_GROUP PATCH_GROUP " {metadata:{finalizers:[]}}"

// clang-format off
static const struct row group_rows[] = {
    {"a group that has gone needs nothing",
     READY_GROUP "group: null",
     "done"},
    {"a ready group needs nothing",
     READY_GROUP,
     "done"},
    {"nothing is done while another controller runs",
     EMPTIED "run: {snapshots_of: none}",
     "done"},
    {"while that is down, Orlop's own groups are served",
     EMPTIED OWN_ONLY,
     DELETE_CONTENT},
    {"but not another driver's",
     EMPTIED OWN_ONLY "group_content: {driver: other}",
     "done"},
    {"a group needs a source",
     NEW "group: {selector: null}",
     LEADERS_ERROR("GroupSnapshotValidationError")},
    {"and only one",
     NEW "group: {content: x}",
     ERROR("GroupSnapshotValidationError")},
    {"a huge selector is matched against no claim",
     NEW "group: {selector: {matchExpressions: [{key: app, operator: In, values: ["
     TIMES_8(TIMES_8(TIMES_8("a-long-value-that-no-claim-has,"))) "db]}]}}",
     LEADERS_ERROR("GroupSnapshotValidationError: the selector is longer than")},
    {"the claims are listed afresh",
     NEW,
     "GET PersistentVolumeClaim ?limit=101&labelSelector=app%3Ddb"},
    {"a selector that the server refuses is reported",
     NEW "failed: {step: list the selected persistentvolumeclaims of ns}",
     ERROR(NOT_MADE "*it broke")},
    {"and tried again",
     NEW "failed: {step: list the selected persistentvolumeclaims of ns}, "
     "group: {error: 'list the selected persistentvolumeclaims of ns: it broke'}",
     "GET PersistentVolumeClaim *"},
    {"a new group is protected first",
     LISTED "group: {finalizers: []}",
     PROTECT("volumeGroupSnapshotClassName:groups")},
    {"the default class is written into the group",
     LISTED "group: {class: null}, group_class: {default: 'true'}",
     PROTECT("volumeGroupSnapshotClassName:groups")},
    {"another driver's default class does not count",
     LISTED "group: {class: null}, group_class: {default: 'true', driver: other}",
     ERROR("SetDefaultGroupSnapshotClassFailed")},
    {"then the content is made",
     LISTED,
     CREATE("pvc-c1,pvc-c2")},
    {"a claim without the label is left out",
     LISTED "claim: {app: web}",
     CREATE("pvc-c2")},
    {"and so is one of another namespace",
     LISTED "claim 2: {namespace: other}",
     CREATE("pvc-c1")},
    {"a selector that matches nothing is reported",
     LISTED "claim: null, claim 2: null",
     LEADERS_ERROR(NOT_MADE "the selector matches no claim")},
    {"a group waits for a claim that is not bound",
     LISTED "claim 2: {" PENDING "}",
     ERROR(NOT_MADE "claim data2 is not bound yet")},
    {"a missing PV is looked for afresh",
     LISTED "pv 2: null",
     "GET PersistentVolume pvc-c2"},
    {"a volume without a driver is refused",
     LISTED "pv 2: {driver: null}",
     ERROR(NOT_MADE "the volume of claim data2 belongs to no CSI driver")},
    {"claims of two drivers are refused",
     LISTED "pv 2: {driver: other}",
     ERROR(NOT_MADE "claim data1 belongs to driver")},
    {"a class of another driver is refused",
     LISTED "group_class: {driver: other}",
     ERROR(NOT_MADE "VolumeGroupSnapshotClass groups is for driver other")},
    {"a missing default class is reported",
     LISTED "group: {class: null}",
     ERROR("SetDefaultGroupSnapshotClassFailed")},
    {"a missing class is looked for afresh",
     LISTED "group_class: null",
     "GET VolumeGroupSnapshotClass groups"},
    {"a class name that cannot exist is not looked for",
     LISTED "group: {class: ../x}",
     ERROR("GetGroupSnapshotClassFailed")},
    {"a group that was once taken is not taken again",
     LISTED "group: {cut: '2026-01-01T00:00:00Z'}",
     GET_CONTENT},
    {"a missing content is reported",
     "group: {}, reread: {group_content: groupsnapcontent-g1}",
     LEADERS_ERROR("GroupSnapshotContentMissing")},
    {"a missing pre-provisioned content is not made",
     NEW "group: {selector: null, content: x}",
     "GET VolumeGroupSnapshotContent x"},
    {"a content name that cannot exist is not looked for",
     NEW "group: {selector: null, content: ../x}",
     LEADERS_ERROR("GroupSnapshotContentMissing")},

    {"the binding is shown while the driver works",
     AWAITING_DRIVER,
     UNREADY},
    {"also if the status has no readiness yet",
     AWAITING_DRIVER "group: {bound: groupsnapcontent-g1}",
     UNREADY},
    {"or has nothing else",
     AWAITING_DRIVER "group: {ready: false}",
     UNREADY},
    {"the driver's error is copied",
     AWAITING_DRIVER "group: {bound: groupsnapcontent-g1, ready: false}, "
     "group_content: {error: bad}",
     STATUS("readyToUse:false,error:{message:bad}") " | GroupSnapshotCreationFailed: bad"
     STATUS_FAILED},
    {"its event is sent once",
     AWAITING_DRIVER "group: {error: bad}, group_content: {error: bad}",
     STATUS("readyToUse:false,error:{message:bad}") STATUS_FAILED},
    {"an error that has passed is cleared",
     AWAITING_DRIVER "group: {error: bad}",
     UNREADY},
    {"a ready content's old error is not copied",
     READY_GROUP "group_content: {error: bad}",
     "done"},
    {"a member starts with its content, which has no UID",
     TAKEN,
     "POST VolumeSnapshotContent " MEMBER_CONTENT(1) " {*" GROUP_HANDLE_ANNOTATION ":" GROUP_ID
     "*volumeSnapshotRef:{kind:VolumeSnapshot,namespace:ns,name:" MEMBER(1) "},*"},
    {"that gets its handle next",
     TAKEN UNBOUND_MEMBER "member_content: {" NOT_TAKEN "}",
     FILL_MEMBER},
    {"then the VolumeSnapshot is made",
     TAKEN UNBOUND_MEMBER,
     "POST VolumeSnapshot ns/" MEMBER(1) " {*ownerReferences:[" OWNER "],finalizers:["
     SNAPSHOT_IN_GROUP_FINALIZER "," SNAPSHOT_SOURCE_FINALIZER "," SNAPSHOT_BOUND_FINALIZER
     "]},spec:{source:{persistentVolumeClaimName:data1}}*"},
    {"and bound",
     TAKEN UNBOUND_MEMBER "member: {" NO_STATUS "}",
     BIND_MEMBER},
    {"a member that the driver has finished since becomes ready",
     ALL_BUT_READY "member_content: {ready: false}",
     FILL_MEMBER},
    {"a failure to make a member is reported",
     TAKEN "failed: {step: create VolumeSnapshotContent " MEMBER_CONTENT(1) "}",
     ERROR("GroupSnapshotMemberFailed")},
    {"a snapshot that has taken a member's name is reported, and not bound",
     ALL_BUT_READY UNBOUND_MEMBER "member: {owners: null}",
     ERROR("GroupSnapshotMemberFailed: VolumeSnapshot " MEMBER(1) " is in the way")},
    {"that error stays",
     ALL_BUT_READY UNBOUND_MEMBER "member: {owners: null}, "
     "group: {error: \"VolumeSnapshot " MEMBER(1)
     " is in the way of a member of this group\\x3b delete it\"}",
     "done"},
    {"a member that names another content is not bound either",
     ALL_BUT_READY UNBOUND_MEMBER "member: {claim: null, content: other}",
     ERROR("GroupSnapshotMemberFailed")},
    {"nor is one that has had a snapshot taken for itself",
     ALL_BUT_READY UNBOUND_MEMBER "content: {name: snapcontent-m1}",
     ERROR("GroupSnapshotMemberFailed")},
    {"a group is not ready before its members",
     ALL_BUT_READY "member 2: {ready: false}",
     "done"},
    {"it shows meanwhile that it was taken",
     ALL_BUT_READY "member 2: {ready: false}, group: {cut: null}",
     STATUS("readyToUse:false,error:null,creationTime:2026-01-01T00:00:00Z")
     " | GroupSnapshotCreated: *" STATUS_FAILED},
    {"a group without members is not ready",
     ALL_BUT_READY "group_content: {members: null}",
     "done"},
    {"a group is ready with its last member",
     ALL_BUT_READY,
     STATUS("readyToUse:true,error:null") " | GroupSnapshotReady: *" STATUS_FAILED},
    {"it says so once",
     READY_GROUP "group: {error: bad}",
     STATUS("readyToUse:true,error:null") STATUS_FAILED},
    {"a member that was removed from a ready group is not made again",
     READY_GROUP "member: null, member_content: null",
     "done"},
    {"nor when the group has lost its data",
     ALL_BUT_READY "member: null, member_content: null, group: {error: bad}, "
     "group_content: {ready: false, error: bad}",
     "done"},
    {"a group whose content breaks is ready no more",
     READY_GROUP "group_content: {ready: false}",
     UNREADY},
    {"a group that lost its finalizer gets it back",
     READY_GROUP "group: {finalizers: []}",
     PROTECT("")},

    {"a free pre-provisioned content is bound",
     PRE_PROVISIONED "group_content: {group_uid: null}",
     PATCH_CONTENT " {*spec:{volumeGroupSnapshotRef:{uid:g1},*}}"},
    {"a pre-provisioned group is ready without members",
     PRE_PROVISIONED "group: {ready: false}",
     STATUS("readyToUse:true,error:null") " | GroupSnapshotReady: *" STATUS_FAILED},
    {"it becomes an owner of their VolumeSnapshots",
     PRE_PROVISIONED IMPORTED_MEMBER "snapshot: {owners: [{kind: Other}]}",
     "PATCH VolumeSnapshot ns/snap1 {metadata:{ownerReferences:[{kind:Other}," OWNER "]}}"},
    {"but not in another namespace",
     PRE_PROVISIONED IMPORTED_MEMBER "snapshot: {namespace: b}, content: {snapshot_namespace: b}",
     "done"},
    {"and not of a snapshot that it does not list",
     PRE_PROVISIONED IMPORTED_MEMBER "content: {source_handle: other}",
     "done"},
    {"a content that has another group is not taken from it",
     PRE_PROVISIONED "group_content: {group_uid: g2}",
     ERROR("GroupSnapshotContentMisbound")},
    {"a group that is ready despite its error is marked unready",
     "group: {error: 'spec.source must have either a selector or a content''s name', "
     "selector: null}",
     LEADERS_ERROR("GroupSnapshotValidationError")},
    {"a content made for a selector is not pre-provisioned",
     READY_GROUP "group: {selector: null, content: groupsnapcontent-g1}",
     ERROR("GroupSnapshotContentMismatch")},
    {"a pre-provisioned content does not serve a selector",
     READY_GROUP "group_content: {" IMPORTED "}",
     ERROR("GroupSnapshotContentMismatch")},

    {"a deleted group releases its content first",
     DELETED,
     MARK_RELEASED},
    {"a content that is being deleted gets no new finalizer",
     DELETED "group_content: {deleting: true}",
     MARK_DELETED_ONE_RELEASED},
    {"a claim that is being restored from a member holds the group",
     DELETED RESTORING,
     "done | SnapshotDeletePending: claim data3 is to be restored *"},
    {"a forged member in another namespace does not",
     DELETED RESTORING "member: {namespace: other}, claim 3: {namespace: other}",
     MARK_RELEASED},
    {"the members are deleted next",
     RELEASED,
     "DELETE VolumeSnapshot ns/snapshot-*"},
    {"each of them once",
     RELEASED "member 2: {deleting: true}",
     DELETE_MEMBER},
    {"they get time to let go of their contents",
     RELEASED "member: {deleting: true}, member 2: null, member_content 2: null",
     "done"},
    {"a member that somebody else holds is not awaited",
     EMPTIED "member: {deleting: true, finalizers: [other]}",
     DELETE_CONTENT},
    {"a forged member in another namespace is not deleted",
     EMPTIED "member: {namespace: other}",
     DELETE_CONTENT},
    {"a detached member is not deleted",
     EMPTIED "member: {owners: null}, member_content: {}",
     DELETE_CONTENT},
    {"the content of a half-made member is deleted",
     EMPTIED UNBOUND_MEMBER "group_content: {policy: Retain}",
     DELETE_MEMBER_CONTENT},
    {"once",
     EMPTIED UNBOUND_MEMBER "member_content: {deleting: true}",
     DELETE_CONTENT},
    {"the content of a member that was removed by force goes with the data",
     EMPTIED "member_content: {}",
     DELETE_MEMBER_CONTENT},
    {"and stays if the data does",
     EMPTIED "member_content: {}, group_content: {policy: Retain}",
     FREE_GROUP},
    {"a member's content with policy Retain stays",
     EMPTIED UNBOUND_MEMBER "member_content: {policy: Retain}",
     DELETE_CONTENT},
    {"then a content with policy Delete is deleted",
     EMPTIED,
     DELETE_CONTENT},
    {"the group waits for it to go",
     EMPTIED "group_content: {deleting: true}",
     "done"},
    {"a content with policy Retain stays",
     EMPTIED "group_content: {policy: Retain}",
     FREE_GROUP},
    {"a group is looked at again when a restore from another namespace goes",
     DELETED "claim 3: {" PENDING ", namespace: b, gone: true, source: {apiGroup: " SNAPSHOT_GROUP
     ", kind: VolumeSnapshot, namespace: ns, name: " MEMBER(1) "}}, run: {key: null}",
     MARK_RELEASED},
    {"when a member goes",
     EMPTIED "member: {gone: true}, run: {key: null}",
     DELETE_CONTENT},
    {"and when its content goes",
     EMPTIED "group_content: {gone: true}, run: {key: null}",
     GET_CONTENT},
    {"a group without the finalizer deletes nothing",
     RELEASED "group: {finalizers: [other]}",
     "done"},
    {"a group that is not deleted deletes nothing",
     RELEASED "group: {deleting: null}",
     "done"},
    {"a deleted group's missing content is looked for afresh",
     DELETED "group_content: null",
     GET_CONTENT},
    {"another group's content is not deleted",
     EMPTIED "group_content: {group_uid: g2}, reread: {group_content: groupsnapcontent-g1}",
     FREE_GROUP},
    {"a deleted group's impossible content is not looked for",
     "group: {deleting: true, selector: null, content: ../x}",
     FREE_GROUP " | lease"},
    {"a deleted group does not wait for a CRD that has gone",
     EMPTIED "caches: {group_class: not_served}",
     DELETE_CONTENT},
    {"a deleted group waits while its members are being listed",
     EMPTIED "caches: {snapshot: waiting}",
     "done"},
};

#define DELETED_CONTENT "group_content: {deleting: true};"
#define GROUP_IS_GONE DELETED_CONTENT "reread: {group: ns/group1};"

static const struct row content_rows[] = {
    {"a content that has gone needs nothing",
     "group: {}",
     "done"},
    {"a bound content gets its finalizer",
     "group_content: {finalizers: []}",
     PATCH_CONTENT " {metadata:{finalizers:[" GROUP_CONTENT_FINALIZER "]}}"},
    {"an unbound content gets no finalizer",
     "group_content: {finalizers: [], group_uid: null}",
     "done"},
    {"another driver's is left to a controller that is down",
     OWN_ONLY "group_content: {finalizers: [], driver: other}",
     "done"},
    {"absence of its group does not release a content",
     "group_content: {}, reread: {group: ns/group1}",
     "done"},
    {"a deleted content is not released while its group exists",
     GROUP_IS_GONE "group: {}",
     "done"},
    {"a deleted content's group is looked for afresh",
     DELETED_CONTENT,
     "GET VolumeGroupSnapshot ns/group1"},
    {"a deleted content whose group has gone is released",
     GROUP_IS_GONE,
     MARK_DELETED_ONE_RELEASED},
    {"a content is looked at again when its group goes",
     GROUP_IS_GONE "group: {gone: true}, run: {key: null}",
     MARK_DELETED_ONE_RELEASED},
    {"a later group of the name does not hold a deleted content",
     GROUP_IS_GONE "group: {uid: g2}",
     MARK_DELETED_ONE_RELEASED},
    {"a content is released only once",
     GROUP_IS_GONE "group_content: {being_deleted: 'yes'}",
     "done"},
    {"a content that was deleted by force is not released",
     GROUP_IS_GONE "group_content: {finalizers: [other]}",
     "done"},
    {"a group without a name is not looked for",
     DELETED_CONTENT "group_content: {group: null}",
     MARK_DELETED_ONE_RELEASED},
    {"a group in an impossible namespace is not looked for",
     DELETED_CONTENT "group_content: {group_namespace: ../x}",
     MARK_DELETED_ONE_RELEASED},
    {"a deleted content does not wait for a CRD that has gone",
     GROUP_IS_GONE "caches: {group: not_served}",
     MARK_DELETED_ONE_RELEASED},
    {"a content is not released while the groups may not be read",
     GROUP_IS_GONE "caches: {group: forbidden}",
     "done"},
};

#define NEW_MEMBER BOUND "member: {" NO_STATUS ", group: null}, snapshot_class: {default: 'true'};"
#define DELETED_MEMBER READY_GROUP "member: {deleting: true};"
#define GROUP_HAS_GONE "group: null, reread: {group: ns/group1};"
#define DETACHED "member: {owners: null, finalizers: []};"
#define SINGLE READY_SNAPSHOT "run: {key: ns/snap1};"
#define PATCH_MEMBER "PATCH VolumeSnapshot ns/" MEMBER(1)
#define MEMBER_STATUS(fields) PATCH_MEMBER "/status {status:{boundVolumeSnapshotContentName:" \
    MEMBER_CONTENT(1) ",readyToUse:true," fields "error:null}}"
#define MEMBER_STATUS_FAILED " | on failure SnapshotStatusUpdateFailed"
#define RELEASE(content) \
    "PATCH VolumeSnapshotContent " content " {metadata:{annotations:{" BEING_DELETED_ANNOTATION ":*"
#define RELEASE_MEMBER RELEASE(MEMBER_CONTENT(1))

static const struct row member_rows[] = {
    {"a ready member needs nothing",
     READY_GROUP,
     "done"},
    {"a member without a content is not taken by itself",
     NEW_MEMBER "member: {finalizers: []}",
     "done"},
    {"nor is one that only its finalizer ties to a group",
     NEW_MEMBER "member: {owners: null}",
     "done"},
    {"or only its status",
     NEW_MEMBER DETACHED "member: {group: group1}",
     "done"},
    {"or only its content",
     NEW_MEMBER DETACHED "member_content: {}",
     PATCH_MEMBER " {metadata:{finalizers:[*]},spec:{}} | on failure SnapshotFinalizerError"},
    {"a member leaves the binding to its group",
     NEW_MEMBER UNBOUND_MEMBER,
     "done"},
    {"a member shows its content's status and its group",
     NEW_MEMBER "member_content: {}",
     MEMBER_STATUS("*volumeGroupSnapshotName:group1,") " | SnapshotCreated: * | SnapshotReady: *"
     MEMBER_STATUS_FAILED},
    {"a member whose claim had gone needs no source",
     READY_GROUP "member: {claim: ''}",
     "done"},
    {"a member's missing content is looked for afresh",
     READY_GROUP "member_content: null",
     "GET VolumeSnapshotContent " MEMBER_CONTENT(1)},
    {"a detached member gets a single snapshot's finalizers",
     READY_GROUP DETACHED,
     PATCH_MEMBER " {metadata:{finalizers:[" SNAPSHOT_SOURCE_FINALIZER "," SNAPSHOT_BOUND_FINALIZER
     "]},spec:{}} | on failure SnapshotFinalizerError"},
    {"a pre-provisioned member binds its own content",
     IMPORTED_MEMBER "snapshot: {" OWNED_BY_GROUP "}, content: {snapshot_uid: null}, "
     "run: {key: ns/snap1}",
     "PATCH VolumeSnapshotContent snapcontent-s1 {*uid:s1*} | on failure SnapshotBindFailed"},

    {"a deleted member waits for its group",
     DELETED_MEMBER,
     "done | SnapshotDeletePending: this snapshot belongs to VolumeGroupSnapshot group1,*"},
    {"and for that to release its content",
     DELETED_MEMBER "group: {deleting: true}",
     "done"},
    {"then it releases its own",
     RELEASED "member: {deleting: true}",
     RELEASE_MEMBER},
    {"also if the group has no content",
     DELETED_MEMBER "group: {deleting: true}, group_content: null",
     RELEASE_MEMBER},
    {"a deleted member's group is looked for afresh",
     DELETED_MEMBER "group: null",
     "GET VolumeGroupSnapshot ns/group1"},
    {"a member whose group has gone does not wait",
     DELETED_MEMBER GROUP_HAS_GONE,
     RELEASE_MEMBER},
    {"it is looked at again when the group goes",
     "member: {deleting: true}, member_content: {}, group: {gone: true}, run: {key: null}",
     "GET VolumeGroupSnapshot ns/group1"},
    {"it does not wait for a later group of the name",
     DELETED_MEMBER "group: {uid: g2}",
     RELEASE_MEMBER},
    {"a group with an impossible name is not looked for",
     DELETED_MEMBER "member: {owners: [{kind: VolumeGroupSnapshot, name: ../x, uid: g1}]}",
     RELEASE_MEMBER},
    {"a member waits while the groups are being listed",
     DELETED_MEMBER GROUP_HAS_GONE "caches: {group: waiting}",
     "done"},
    {"but not for a CRD that has gone",
     DELETED_MEMBER GROUP_HAS_GONE "caches: {group: not_served, group_content: not_served}",
     RELEASE_MEMBER},
    {"a detached member does not wait",
     DELETED_MEMBER "member: {owners: null}, caches: {group: forbidden}",
     RELEASE_MEMBER},
    {"the group's finalizer is removed even if it is the only one",
     DELETED_MEMBER GROUP_HAS_GONE "member: {finalizers: [" SNAPSHOT_IN_GROUP_FINALIZER "]}, "
     "member_content: {being_deleted: 'yes', policy: Retain}",
     PATCH_MEMBER " {metadata:{finalizers:[]}}"},

    {"a single snapshot that poses as a member keeps its content",
     SINGLE "snapshot: {finalizers: [" SNAPSHOT_IN_GROUP_FINALIZER ", " SNAPSHOT_SOURCE_FINALIZER
     ", " SNAPSHOT_BOUND_FINALIZER "]}",
     "done"},
    {"and does not leave it behind",
     SINGLE GROUP_HAS_GONE "snapshot: {" OWNED_BY_GROUP ", deleting: true}",
     RELEASE("snapcontent-s1")},
    {"a forged member does not get another snapshot's content deleted",
     READY_SNAPSHOT GROUP_HAS_GONE "member: {name: snapshot-s1, deleting: true}, "
     "content: {being_deleted: 'yes'}, run: {key: ns/snapshot-s1}, "
     "reread: {content: snapcontent-s1}",
     "PATCH VolumeSnapshot ns/snapshot-s1 {metadata:{finalizers:[]}}"},
};
// clang-format on

TABLE(group_snapshot, GROUP_SNAPSHOT, "ns/group1", group_rows);
TABLE(group_content, GROUP_CONTENT, "groupsnapcontent-g1", content_rows);
TABLE(member, SNAPSHOT, "ns/" MEMBER(1), member_rows);
