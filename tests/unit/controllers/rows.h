// Table tests of the reconcilers. A row gives a world, and the one step that must follow from it:
//
//     {"a released PV with policy Retain keeps its data",
//      RELEASED "pv: {policy: Retain, finalizers: []}",
//      "done"},
//
// The world is YAML: the members of a flow mapping, each an object, a record or a setting.
// world.c lists them with their fields and defaults. The defaults describe one healthy claim with
// one snapshot, and one group of two claims, so a row names only what exists and what is unusual
// about it. `pv 2` is a second PersistentVolume, which belongs with `claim 2` and `volume 2`. A
// semicolon starts another mapping that changes the earlier ones, and there null removes an entry
// or a field.
//
// step_text.h says how a step is written. In the expected text, * stands for anything but a |.
#pragma once

#include "controllers/reconcilers.h"

#define MY_STORE "aaaaaaaaaaaaaaaa"
#define OTHER_STORE "bbbbbbbbbbbbbbbb"

#define BOUND "claim: {}, pv: {}, volume: {};"
#define READY_SNAPSHOT "snapshot: {}, content: {}, stored_snapshot: {};"
#define OTHER_NODE "node 2: {store: " OTHER_STORE "};"
#define DUPLICATE_STORE "node 2: {};"
// Fields, for a claim that has no volume, and a snapshot or content that has no status.
#define PENDING "pv: null, phase: Pending, capacity: null"
#define NO_STATUS "bound: null, ready: null, cut: null, size: null"
#define NOT_TAKEN "handle: null, ready: null, cut: null, size: null"

#define GROUP_ID "groupsnapshot-g1." MY_STORE
#define MEMBER_ID(n) "member" #n "." MY_STORE
// The SHA-256 of the group's UID and a volume's handle, from which upstream names a member too.
#define HASH_1 "8aba189be3065613ef5ef940c913f9c8198e03c06f86677814faf7666e755a03"
#define HASH_2 "5875be98b71d0ca980a351ea4577576bbdec6ee9ec861ea1628cfe9d99dec014"
#define BOTH_BOUND BOUND "claim 2: {}, pv 2: {}, volume 2: {};"
#define STORED_GROUP "stored_member: {}, stored_member 2: {};"
#define MEMBERS "member: {}, member_content: {}, member 2: {}, member_content 2: {};"
#define READY_GROUP STORED_GROUP MEMBERS "group: {}, group_content: {};"
// Fields, for a snapshot, for a group or its content that has no status, and for an imported one.
#define OWNED_BY_GROUP "owners: [{kind: VolumeGroupSnapshot, name: group1, uid: g1}]"
#define NO_GROUP_STATUS "bound: null, ready: null, cut: null"
#define GROUP_NOT_TAKEN "handle: null, ready: null, cut: null, members: null"
#define IMPORTED                                                                                   \
    "volumes: null, source_handle: " GROUP_ID                                                      \
    ", source_members: [" MEMBER_ID(1) ", " MEMBER_ID(2) "]"
// An entry of a group content's `members`.
#define MEMBER_INFO(n, ready)                                                                      \
    "{volumeHandle: pvc-c" #n ", snapshotHandle: " MEMBER_ID(n) ", readyToUse: " #ready "}"

struct row {
    const char *name, *world, *step;
};

struct table {
    const char *name;
    enum reconciler_id reconciler;
    const char *key; // unless a row sets `run: {key: ...}`
    const struct row *rows;
    size_t count;
};

#define TABLE(name, reconciler, key, rows)                                                         \
    const struct table name##_table = {#name, reconciler, key, rows, ARRAY_LEN(rows)}
