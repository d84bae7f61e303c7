// The smaller reconcilers of a node's store.
#include "rows.h"

#define RAISED BOUND "claim: {request: 2Gi};"
#define GROWING RAISED "claim: {allocated: 2Gi, conditions: [{type: Resizing}]};"
#define GROWN GROWING "volume: {bytes: 2Gi}, pv: {capacity: 2Gi};"
#define GROWTH_FAILED GROWING "failed: {step: expand volume pvc-c1 to 2Gi};"
#define EXPAND_VOLUME "expand pvc-c1 to 2Gi | Resizing: * | on failure VolumeResizeFailed"
#define CLAIM_STATUS "PATCH PersistentVolumeClaim ns/data1/status "
#define BROKE "{type: " RESIZE_ERROR_CONDITION ", message: it broke}"
#define RESIZE_ERROR "claim: {conditions: [{type: Resizing}, " BROKE "]};"
#define ANNOUNCE(size, more)                                                                       \
    CLAIM_STATUS "{status:{allocatedResources:{storage:" size                                      \
                 "},allocatedResourceStatuses:{storage:ControllerResizeInProgress},conditions:[{"  \
                 "type:Resizing,status:True,*}" more "]}}"
#define RESIZE_FAILED(status)                                                                      \
    CLAIM_STATUS "{status:{allocatedResourceStatuses:{storage:" status                             \
                 "},conditions:[{type:" RESIZE_ERROR_CONDITION ",*message:it broke,*}]}}"
#define RESIZED(size, conditions)                                                                  \
    CLAIM_STATUS "{*,status:{capacity:{storage:" size "},allocatedResources:{storage:" size        \
                 "},allocatedResourceStatuses:{storage:null}" conditions                           \
                 "}} | VolumeResizeSuccessful: *"
#define REMOVE(type) "{type:" type ",$patch:delete}"

// clang-format off
static const struct row expand_rows[] = {
    {"a claim that has its size needs nothing",
     BOUND,
     "done"},
    {"the size to come is announced first",
     RAISED,
     ANNOUNCE("2Gi", "")},
    {"then the volume grows",
     GROWING,
     EXPAND_VOLUME},
    {"also where the server drops the allocated size",
     GROWING "claim: {allocated: null}",
     EXPAND_VOLUME},
    {"another request is announced anew, without the old error",
     GROWING RESIZE_ERROR "claim: {request: 1536Mi}",
     ANNOUNCE("1536Mi", "," REMOVE(RESIZE_ERROR_CONDITION))},
    {"the PV follows",
     GROWING "volume: {bytes: 2Gi}",
     "PATCH PersistentVolume pvc-c1 {spec:{capacity:{storage:2Gi}}}"},
    {"the claim's status comes last",
     GROWN,
     RESIZED("2Gi", ",conditions:[" REMOVE("Resizing") "]")},
    {"a request that was lowered too late stays charged in full",
     GROWN "claim: {request: 1536Mi}",
     RESIZED("2Gi", ",conditions:[" REMOVE("Resizing") "]")},
    {"a growth that an older release began gets its allocated size",
     GROWN "claim: {allocated: null, conditions: null}",
     RESIZED("2Gi", "")},
    {"one that an older release finished loses its condition",
     GROWN "claim: {capacity: 2Gi}",
     RESIZED("2Gi", ",conditions:[" REMOVE("Resizing") "]")},
    {"another node's volume is left to it",
     GROWING "pv: {store: " OTHER_STORE "}",
     "done"},
    {"a failure becomes a condition",
     GROWTH_FAILED,
     RESIZE_FAILED("ControllerResizeInProgress")},
    {"one that cannot pass is infeasible",
     GROWTH_FAILED "failed: {code: EINVAL}",
     RESIZE_FAILED("ControllerResizeInfeasible")},
    {"a reported failure is tried again",
     GROWTH_FAILED RESIZE_ERROR,
     EXPAND_VOLUME},
    {"a request that was lowered again clears the condition",
     BOUND "claim: {allocated: 2Gi, conditions: [" BROKE "]}",
     RESIZED("1Gi", ",conditions:[" REMOVE(RESIZE_ERROR_CONDITION) "]")},
};

#define PUBLISHED "class: {}, node: {}, capacity: {};"
#define PUBLISH(size) "APPLY CSIStorageCapacity kube-system/* {*,capacity:" size ",*}"

static const struct row capacity_rows[] = {
    {"the room is published less one percent",
     "class: {}, node: {}",
     PUBLISH("99Gi")},
    {"the free space is read before it is compared",
     PUBLISHED "store: {space_is_old: true}",
     "read space"},
    {"a figure that still holds is not rewritten",
     PUBLISHED,
     "wake 60000"},
    {"a figure that no longer fits is lowered",
     PUBLISHED "store: {largest: 50Gi}",
     PUBLISH("50688Mi")},
    {"a small gain is not worth a write",
     PUBLISHED "store: {largest: 103Gi}",
     "wake 60000"},
    {"a gain of five percent is",
     PUBLISHED "store: {largest: 200Gi}",
     PUBLISH("198Gi")},
    {"a waiting claim gets the margin too",
     PUBLISHED "claim: {" PENDING ", request: 100Gi}",
     PUBLISH("100Gi")},
    {"a Node that was made again owns the figure anew",
     PUBLISHED "node: {uid: n2}",
     PUBLISH("99Gi")},
    {"a full store has its volumes measured again",
     PUBLISHED "capacity: {bytes: '0'}, store: {largest: '0'}",
     "wake 60000 | measure"},
    {"an Immediate class has no figure",
     "class: {binding: Immediate}",
     "done"},
    {"the figure goes with its class",
     "capacity: {}",
     "DELETE CSIStorageCapacity kube-system/*"},
    {"a class whose pool is absent or elsewhere has no figure",
     "class: {}, node: {}, store: {lacks_pool: true}",
     "done"},
    {"the figure goes with its pool",
     PUBLISHED "store: {lacks_pool: true}",
     "DELETE CSIStorageCapacity kube-system/*"},
    {"a duplicate store publishes nothing",
     "class: {};" DUPLICATE_STORE,
     "done"},
};

#define LABEL_NODE "PATCH Node node1 {metadata:{labels:{" HOSTPATH_TOPOLOGY_KEY ":" MY_STORE "}}}"

static const struct row node_label_rows[] = {
    {"a labelled Node needs nothing",
     "node: {}",
     "done"},
    {"a Node that shows another boot may be another machine",
     "node: {store: " OTHER_STORE ", boot: another}",
     "done"},
    {"a Node that shows this boot gets the store's id",
     "node: {store: " OTHER_STORE ", boot: this}",
     "PATCH Node node1 *" MY_STORE "*"},
    {"a new Node gets the store's id",
     "node: {store: null}",
     LABEL_NODE},
    {"an earlier disk's id is replaced",
     "node: {store: " OTHER_STORE "}",
     LABEL_NODE},
    {"a missing Node is not made",
     "",
     "done"},
    {"another Node is left alone",
     OTHER_NODE "run: {key: node2}",
     "done"},
};

#define LOST "node: {}, volume: {};"
#define LIST(claims) \
    "PATCH Node node1 {metadata:{annotations:{" LOST_CLAIMS_ANNOTATION ":" claims "}}}"

static const struct row lost_claims_rows[] = {
    {"a bound volume is not listed",
     BOUND LOST,
     "done"},
    {"lost volumes are listed",
     LOST "volume 2: {}",
     LIST("ns/data1,ns/data2")},
    {"so is a volume of an absent pool that has no PV",
     LOST "volume 2: {away: true}",
     LIST("ns/data1,ns/data2")},
    {"one that has its PV is not",
     BOUND LOST "volume: {away: true}",
     "done"},
    {"one of an absent pool is not released by a claim that starts empty",
     LOST "volume: {away: true}, claim: {uid: c2, recovery: start-empty}",
     LIST("ns/data1")},
    {"a list that is right is not rewritten",
     LOST "node: {lost_claims: ns/data1}",
     "done"},
    {"the list of a Node that shows another boot is left alone",
     "node: {lost_claims: ns/data1, boot: another}",
     "done"},
    {"an empty list is removed",
     "node: {lost_claims: ns/data1}",
     LIST("null")},
    {"a saved PV does not account for a volume",
     LOST "pv: {uid: copy, phase: Released}",
     LIST("ns/data1")},
    {"a new PV that a claim uses does",
     BOUND LOST "pv: {uid: new}",
     "done"},
    {"unused, inline and released volumes are not lost",
     LOST "volume: {provisional: true}, volume 2: {ephemeral: true}, volume 3: {released: true}",
     "done"},
    {"a claim that starts empty releases the lost volume",
     LOST "claim: {uid: c2, recovery: start-empty}",
     "release pvc-c1"},
    {"a claim does not release its own volume",
     LOST "claim: {recovery: start-empty}",
     LIST("ns/data1")},
};

#define SNAPSHOT_ID "snapshot-s1." MY_STORE
#define OF_SNAPSHOT "run: {key: snapshot " SNAPSHOT_ID "};"

static const struct row retention_rows[] = {
    {"a record that agrees with its PV needs nothing",
     BOUND,
     "done"},
    {"policy Retain is written to the record",
     BOUND "pv: {policy: Retain}",
     "amend pvc-c1 retained true"},
    {"policy Delete takes it back",
     BOUND "volume: {retained: true}",
     "amend pvc-c1 retained false"},
    {"a saved copy's policy does not count",
     BOUND "pv: {uid: copy}, volume: {retained: true}",
     "done"},
    {"a release under Retain is written next",
     "pv: {policy: Retain, phase: Released}, volume: {retained: true}",
     "release pvc-c1"},
    {"a PV that has gone already still has its policy written",
     "pv: {policy: Retain, gone: true}, volume: {}, run: {key: null}",
     "amend pvc-c1 retained true"},
    {"a content's policy Retain is written to the record",
     READY_SNAPSHOT "content: {policy: Retain, gone: true}, run: {key: null}",
     "amend " SNAPSHOT_ID " retained true"},
    {"a group's policy Retain is written to its members' records",
     "stored_member: {}, group_content: {policy: Retain, gone: true}, run: {key: null}",
     "amend " MEMBER_ID(1) " retained true"},
    {"a content never takes Retain back",
     READY_SNAPSHOT OF_SNAPSHOT "stored_snapshot: {retained: true}",
     "done"},
};

#define MAKING_VOLUME "claim: {" PENDING "}, volume: {in_making: true};"
#define MAKING_SNAPSHOT \
    "content: {" NOT_TAKEN "}, stored_snapshot: {in_making: true}, run: {key: " SNAPSHOT_ID "};"
#define MAKING_GROUP \
    "group_content: {" GROUP_NOT_TAKEN "}, stored_snapshot: {id: " GROUP_ID ", in_making: true}, " \
    "run: {key: " GROUP_ID "};"
#define CANCEL_GROUP "done | cancel " GROUP_ID " as a snapshot"
#define CANCEL_VOLUME "done | cancel pvc-c1 as a volume"
#define CANCEL_SNAPSHOT "done | cancel " SNAPSHOT_ID " as a snapshot"

static const struct row abandoned_rows[] = {
    {"a volume that its claim waits for is made",
     MAKING_VOLUME,
     "done"},
    {"a claim that goes cancels its volume",
     MAKING_VOLUME "claim: {gone: true}, run: {key: null}",
     CANCEL_VOLUME},
    {"a claim that is being deleted cancels its volume",
     MAKING_VOLUME "claim: {deleting: true}",
     CANCEL_VOLUME},
    {"a new claim of the name does not want the volume",
     MAKING_VOLUME "claim: {uid: c2}",
     CANCEL_VOLUME},
    {"a volume that is finished is not cancelled",
     "volume: {}",
     "done"},
    {"a snapshot that its content waits for is taken",
     MAKING_SNAPSHOT,
     "done"},
    {"a content that goes cancels its snapshot",
     MAKING_SNAPSHOT "content: {gone: true}, run: {key: null}",
     CANCEL_SNAPSHOT},
    {"a released content cancels its snapshot",
     MAKING_SNAPSHOT "content: {deleting: true, being_deleted: 'yes'}",
     CANCEL_SNAPSHOT},
    {"a deleted content that its VolumeSnapshot wants does not",
     MAKING_SNAPSHOT "content: {deleting: true}",
     "done"},
    {"a group that its content waits for is taken",
     MAKING_GROUP,
     "done"},
    {"a content that goes cancels its group",
     MAKING_GROUP "group_content: {gone: true}, run: {key: null}",
     CANCEL_GROUP},
    {"a released content cancels its group",
     MAKING_GROUP "group_content: {deleting: true, being_deleted: 'yes'}",
     CANCEL_GROUP},
};
// clang-format on

TABLE(expand, EXPAND, "ns/data1", expand_rows);
TABLE(capacity, CAPACITY, "fast", capacity_rows);
TABLE(node_label, NODE_LABEL, "node1", node_label_rows);
TABLE(lost_claims, LOST_CLAIMS, "node1", lost_claims_rows);
TABLE(retention, RETENTION, "volume pvc-c1", retention_rows);
TABLE(abandoned, ABANDONED, "pvc-c1", abandoned_rows);
