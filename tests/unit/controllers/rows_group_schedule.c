// The schedule of claims that are taken together, as the group db. It is 12:30:30.
#include "rows.h"

#define NAME(n) "db-20260101-000000-" #n
#define SCHEDULED(n)                                                                               \
    "group " #n                                                                                    \
    ": {name: " NAME(n) ", scheduled_for: db, due: '2026-01-01T12:00:00Z'}, group_content " #n     \
                        ": {group: " NAME(n) "};"
// Member 12 is the second of group 1.
#define STORED(n, m)                                                                               \
    "stored_member " #n #m ": {group: groupsnapshot-g" #n "." MY_STORE ", sequence: " #n "};"
#define POINT(n) SCHEDULED(n) STORED(n, 1) STORED(n, 2)
#define UNREADY(n)                                                                                 \
    SCHEDULED(n)                                                                                   \
    "group " #n ": {ready: false, cut: null}, group_content " #n ": {" GROUP_NOT_TAKEN "};"
#define IDS(n) MEMBER_ID(n##1) " " MEMBER_ID(n##2)

#define UNLABELLED BOTH_BOUND "class: {interval: 1h, keep: '2', keep_min: '1', group: db};"
#define HOURLY UNLABELLED "claim: {member_of: db}, claim 2: {member_of: db};"
#define FULL HOURLY POINT(1) POINT(2)
#define SURPLUS FULL POINT(3)
#define THIRD_CLAIM "claim 3: {member_of: db}, pv 3: {}, volume 3: {};"
#define CLAIM(n) "claim " #n ": {member_of: db};"
#define FIVE_CLAIMS(n) CLAIM(n##0) CLAIM(n##1) CLAIM(n##2) CLAIM(n##3) CLAIM(n##4)
#define TWENTY_CLAIMS(n) FIVE_CLAIMS(n##0) FIVE_CLAIMS(n##1) FIVE_CLAIMS(n##2) FIVE_CLAIMS(n##3)
#define HUNDRED_CLAIMS                                                                             \
    TWENTY_CLAIMS(1) TWENTY_CLAIMS(2) TWENTY_CLAIMS(3) TWENTY_CLAIMS(4) TWENTY_CLAIMS(5)
#define AN_HOUR_LATER "run: {now: '2026-01-01T13:30:30Z'};"
#define BACKS_UP "run: {backs_up: true};"
#define FOR_SECOND "run: {key: ns/data2};"
#define NO_ROOM FULL UNREADY(3) "group 3: {error: '" NO_SPACE_MARKER ": no room'};"

#define LABEL(value)                                                                               \
    "PATCH PersistentVolumeClaim ns/data1 {*labels:{" SCHEDULE_MEMBER_LABEL ":" value "}}}"
#define WAIT "wake 30001"
#define POST(name)                                                                                 \
    "POST VolumeGroupSnapshot ns/db-20260101-" name " {*labels:{" SCHEDULE_GROUP_KEY               \
    ":db},*selector:{matchLabels:{" SCHEDULE_MEMBER_LABEL ":db}}*}"
#define OR_OVERDUE " | on failure SnapshotScheduleOverdue"
#define CREATE(name) POST(name) OR_OVERDUE
#define CREATE_SOON(name) POST(name) " | delay 2000" OR_OVERDUE
#define DELETE(n) "DELETE VolumeGroupSnapshot ns/" NAME(n)
#define PRUNE(n) DELETE(n) " | pruned " IDS(n)
#define INVALID(text) "done | SnapshotScheduleInvalid: " text "*"

// clang-format off
static const struct row rows[] = {
    {"a claim gets the label of its class's group",
     UNLABELLED,
     LABEL("db")},
    {"its own annotation comes first",
     HOURLY "claim: {group: other}",
     LABEL("other")},
    {"an empty one takes it out",
     HOURLY "claim: {group: ''}",
     LABEL("null")},
    {"and so does a schedule that is off",
     HOURLY "claim: {interval: 'off'}",
     LABEL("null")},
    {"a label that no annotation backs is removed",
     HOURLY "class: {group: null}",
     LABEL("null")},
    {"a claim that is being deleted leaves the group",
     HOURLY "claim: {deleting: true}",
     LABEL("null")},
    {"an unbound claim does not hold up the group",
     HOURLY "claim: {" PENDING "}",
     LABEL("null") " | lease"},
    {"a claim stays in its group while its class is missing",
     FULL "class: null, claim: {interval: 1h}",
     WAIT},
    {"unless it names another",
     HOURLY "class: null, claim: {group: other}",
     LABEL("other")},
    {"or none",
     HOURLY "class: null, claim: {group: ''}",
     LABEL("null")},
    {"or its schedule is off",
     HOURLY "class: null, claim: {interval: 'off'}",
     LABEL("null")},
    {"a name that cannot be a label is reported",
     UNLABELLED "claim: {group: Not A Name}",
     INVALID(SCHEDULE_GROUP_KEY " is ")},

    {"the first group snapshot waits for more members",
     HOURLY,
     CREATE_SOON("123030-1")},
    {"the next slot brings the next",
     FULL AN_HOUR_LATER,
     CREATE("133030-3")},
    {"a full series waits",
     FULL,
     WAIT},
    {"only the first claim by name runs the schedule",
     SURPLUS FOR_SECOND,
     "done"},
    {"also if it came last",
     "claim 2: {};" SURPLUS,
     PRUNE(1)},
    {"a member is not taken alone as well",
     HOURLY FOR_SECOND,
     "done"},
    {"a group of the same name in another namespace is another",
     HOURLY "claim 0: {namespace: a, member_of: db};" POINT(1) "group 1: {namespace: a}",
     CREATE_SOON("123030-1")},
    {"nothing happens while a member is about to leave",
     SURPLUS "claim 2: {deleting: true}",
     "done"},
    {"a new member is taken without waiting for the slot",
     FULL THIRD_CLAIM,
     CREATE_SOON("123030-3")},
    {"but not while a group snapshot is in progress",
     FULL THIRD_CLAIM UNREADY(3),
     WAIT},
    {"a failed group snapshot without a content is not repeated at once",
     HOURLY UNREADY(1) "group 1: {error: bad}, group_content 1: null",
     WAIT " | SnapshotScheduleOverdue: *"},
    {"one member's schedule is enough",
     HOURLY "class: {interval: null}, claim 2: {interval: 1h}",
     CREATE_SOON("123030-1")},
    {"the shortest interval counts",
     FULL "claim 2: {interval: 10m}",
     CREATE("123030-3")},
    {"a group without any schedule is reported",
     HOURLY "class: {interval: null}",
     INVALID("no claim of group db has a schedule")},
    {"unless it can serve backups",
     HOURLY BACKS_UP "class: {interval: null}",
     "done"},
    {"which need no group CRDs",
     HOURLY BACKS_UP "class: {interval: null}, caches: {group: not_served}",
     "done"},
    {"backups hide no bad schedule",
     HOURLY BACKS_UP "class: {interval: null}, claim 2: {interval: often}",
     INVALID("claim ns/data2 of group db: ")},
    {"and stop no good one",
     HOURLY BACKS_UP "class: {interval: null}, claim 2: {interval: 1h}",
     CREATE_SOON("123030-1")},
    {"a member's bad schedule prunes nothing and says why",
     SURPLUS "claim 2: {keep: '0'}",
     INVALID("claim ns/data2 of group db: ")},
    {"a member that has lost its volume is reported",
     SURPLUS "claim 2: {phase: Lost}",
     INVALID("claim ns/data2 of group db: it has no volume")},
    {"the others say so if that is the first",
     SURPLUS FOR_SECOND "claim: {phase: Lost}",
     INVALID("claim ns/data1 of group db: it has no volume")},
    {"or if the first is on another node, which may be down",
     SURPLUS FOR_SECOND "pv: {store: " OTHER_STORE "}",
     INVALID("claims data1 and data2 of group db are not on one node")},
    {"a group of too many claims is reported",
     HOURLY HUNDRED_CLAIMS,
     INVALID("group db has more than 100 claims")},
    {"a cluster without the group CRDs is reported",
     HOURLY "caches: {group: not_served}",
     INVALID("Orlop cannot read volumegroupsnapshots ")},
    {"and so are credentials that may not read them",
     HOURLY "caches: {group_class: forbidden}",
     INVALID("Orlop cannot read volumegroupsnapshotclasses ")},
    {"nothing is made while the groups are being listed",
     HOURLY "caches: {group: waiting}",
     "done"},
    {"nothing is pruned while their contents are",
     SURPLUS "caches: {group_content: waiting}",
     "done"},
    {"a claim in no group needs none of them",
     BOUND "class: {interval: 1h}, caches: {group: forbidden, group_content: not_served}",
     "POST VolumeSnapshot ns/data1-*" OR_OVERDUE},

    {"the oldest beyond keep is pruned",
     SURPLUS,
     PRUNE(1)},
    {"the highest keep counts",
     SURPLUS "claim 2: {keep: '3'}",
     WAIT},
    {"a member's missing class costs no group snapshot",
     SURPLUS "claim 2: {class: gone}",
     WAIT},
    {"the last of a day stays, and keeps its label",
     SURPLUS "class: {daily: '2'}, group 1: {due: '2025-12-31T23:00:00Z'}",
     WAIT},
    {"pruning under policy Retain warns that the data stays",
     SURPLUS "group_content 1: {policy: Retain}",
     DELETE(1) " | SnapshotRetained: *since VolumeGroupSnapshotContent * | pruned " IDS(1)},
    {"another driver's oldest is pruned by the Lease's holder",
     SURPLUS "pv: {driver: other}, pv 2: {driver: other}",
     DELETE(1) " | lease"},
    {"a group snapshot made by hand is not the schedule's",
     SURPLUS "group 1: {scheduled_for: null}",
     WAIT},
    {"nor is a pre-provisioned one that has the label and the name",
     SURPLUS "group 1: {selector: null, content: groupsnapcontent-g1}, "
     "group_content 1: {" IMPORTED "}",
     WAIT},
    {"a status that names another's content makes no restore point",
     SURPLUS "group_content 3: {group_uid: other}",
     WAIT},
    {"one that holds a claim which has left the group is not pruned",
     SURPLUS "group_content 1: {volumes: [pvc-c1, pvc-c9]}",
     WAIT},
    {"nor is it a restore point of the claims that stay",
     FULL "group_content 2: {volumes: [pvc-c1, pvc-c2, pvc-c9]};" POINT(3),
     WAIT},
    {"an attempt for such a claim that failed is",
     HOURLY UNREADY(1) POINT(2) "group_content 1: {volumes: [pvc-c1, pvc-c9]}",
     DELETE(1)},
    {"a claim that has come back keeps its only snapshot until it has a new one",
     SURPLUS "group_content 2: {volumes: [pvc-c1]}, group_content 3: {volumes: [pvc-c1]}",
     CREATE_SOON("123030-4")},
    {"those from while it was away do not count towards its keep",
     SURPLUS "group_content 2: {volumes: [pvc-c1]}",
     WAIT},
    {"and are pruned first, though they are younger",
     SURPLUS POINT(4) "group_content 2: {volumes: [pvc-c1]}, group_content 3: {volumes: [pvc-c1]}",
     PRUNE(2)},
    {"a claim's counts hold although another claim states the times",
     SURPLUS "class: {interval: null, keep: null}, claim: {interval: 1h, keep: '2'}, claim 2: {keep: '3'}",
     WAIT},
    {"one that lacks a member does not count towards keep",
     SURPLUS "stored_member 32: null",
     WAIT},
    {"nor does one with a damaged member",
     SURPLUS "stored_member 32: {faulty: true}",
     WAIT},
    {"nothing is pruned while any volume is in an absent pool",
     SURPLUS "volume 2: {away: true}",
     "done"},
    {"nor is the group taken",
     FULL AN_HOUR_LATER "volume 2: {away: true}",
     "done"},
    {"every volume is checked first",
     SURPLUS "volume 2: {checked: false}",
     "check pvc-c* pvc-c*"},
    {"nothing is pruned while any volume is damaged",
     SURPLUS "volume 2: {faulty: true}",
     WAIT},
    {"a group that does not fit has all its volumes audited",
     NO_ROOM,
     "audit pvc-c* pvc-c* " IDS(1) " for the next"},
    {"a group of several pools is not pruned for space",
     NO_ROOM "volume 2: {other_pool: true}, stored_member 12: {other_pool: true}",
     WAIT " | SnapshotScheduleOverdue: *"},
    {"nor is one that has a volume in another pool by now",
     NO_ROOM "volume 2: {other_pool: true}",
     WAIT " | SnapshotScheduleOverdue: *"},
    {"nor one that has left a member in another pool",
     NO_ROOM "stored_member 12: {other_pool: true}",
     WAIT " | SnapshotScheduleOverdue: *"},
    {"a claim's only snapshot does not make room",
     NO_ROOM "group_content 2: {volumes: [pvc-c1]}",
     WAIT " | SnapshotScheduleOverdue: *"},
    {"the oldest is pruned if that makes the room",
     NO_ROOM "audit: {spare: 100, needed: 150, freed: 50}",
     DELETE(1) " | SnapshotPrunedForSpace: * | pruned " IDS(1)},
};
// clang-format on
TABLE(group_schedule, SCHEDULE, "ns/data1", rows);
