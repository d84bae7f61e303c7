// What a volume's record says of its claim, and what a claim hears of an earlier one.
#include "rows.h"

#define DESCRIBED BOUND "namespace: {}, volume: {namespace_uid: e1};"
#define LABELLED DESCRIBED "claim: {app: db};"
#define RESTORED "claim: {source: {apiGroup: " SNAPSHOT_GROUP ", kind: VolumeSnapshot, name: a}};"
#define SCRATCH                                                                                    \
    DESCRIBED "claim: {name: job-data1}, pv: {claim: job-data1}, run: {key: ns/job-data1};"
#define SUCCESSOR "namespace: {}, kept_volume: {}, claim: {" PENDING "};"

#define AMEND(text) "amend pvc-c1 description " text
#define KEPT " | DeletedVolumeKept: *`orlop volume undelete pvc-c0 --claim ns/NEW-NAME` there"

// clang-format off
static const struct row rows[] = {
    {"a claim that has gone leaves its description",
     DESCRIBED "volume: {description: old}, claim: null",
     "done"},
    {"so does one that is being deleted",
     DESCRIBED "volume: {description: old}, claim: {deleting: true}",
     "done"},
    {"a record that agrees with its claim needs nothing",
     DESCRIBED,
     "done"},
    {"the claim's labels are noted",
     LABELLED,
     AMEND("{\"labels\":{\"app\":\"db\"}} in e1")},
    {"and only once",
     LABELLED "volume: {description: '{\"labels\":{\"app\":\"db\"}}'}",
     "done"},
    {"the claim's schedule is noted, and what binds it is not",
     DESCRIBED "claim: {interval: 1h, node: node1, recovery: adopt}",
     AMEND("{\"annotations\":{\"" SCHEDULE_INTERVAL_ANNOTATION "\":\"1h\"}} in e1")},
    {"what was removed leaves the record",
     DESCRIBED "volume: {description: old}",
     AMEND("none in e1")},
    {"the namespace's UID is noted",
     BOUND "namespace: {}",
     AMEND("none in e1")},
    {"a namespace that cannot be read keeps its UID in the record",
     LABELLED "namespace: null, caches: {namespace: forbidden}",
     AMEND("* in e1")},
    {"a pod's own claim is not kept",
     SCRATCH "claim: {owners: [{kind: Pod, name: job, controller: true}]}",
     AMEND("none in e1 disposable")},
    {"a StatefulSet's claim is, when scaling down gives it to its pod",
     SCRATCH "claim: {owners: [{kind: Pod, name: data1, controller: true}]}",
     "done"},
    {"a claim that only refers to a pod is",
     SCRATCH "claim: {owners: [{kind: Pod, name: job}]}",
     "done"},
    {"and so is one that its pod has given up",
     DESCRIBED "volume: {disposable: true}",
     AMEND("none in e1")},
    {"a read-only restore is not kept",
     DESCRIBED RESTORED "claim: {access: [ReadOnlyMany]}",
     AMEND("none in e1 disposable")},
    {"a restore that can be written is",
     DESCRIBED RESTORED "claim: {access: [ReadOnlyMany, ReadWriteOnce]}",
     "done"},
    {"and so is a read-only claim that is no copy",
     DESCRIBED "claim: {access: [ReadOnlyMany]}",
     "done"},
    {"another claim's record gets no note",
     LABELLED "volume: {owner_uid: c0}",
     "done"},
    {"another driver's claim is not noted in a record of its name",
     LABELLED "pv: {driver: other}",
     "done"},
    {"a missing volume gets no note",
     LABELLED "volume: null",
     "done"},

    {"a claim hears that an earlier one of its name is kept",
     SUCCESSOR,
     "done" KEPT},
    {"also while its own record is written",
     LABELLED "kept_volume: {}",
     AMEND("*") KEPT},
    {"a claim of another name hears nothing",
     SUCCESSOR "kept_volume: {owner: other}",
     "done"},
    {"a namespace that was made again hears nothing",
     SUCCESSOR "namespace: {uid: e2}",
     "done"},
    {"nor does one that the cache still shows as being deleted",
     SUCCESSOR "namespace: {deleting: true}",
     "done"},
    {"nor one whose cache is out of date",
     SUCCESSOR "caches: {namespace: waiting}",
     "done"},
};
// clang-format on
TABLE(description, DESCRIPTION, "ns/data1", rows);
