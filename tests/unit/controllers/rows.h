// Table tests of the reconcilers. A row gives a world, and the one step that must follow from it:
//
//     {"a released PV with policy Retain keeps its data",
//      RELEASED "pv: {policy: Retain, finalizers: []}",
//      "done"},
//
// The world is YAML: the members of a flow mapping, each an object, a record or a setting.
// world.c lists them with their fields and defaults. The defaults describe one healthy claim with
// one snapshot, so a row names only what exists and what is unusual about it. `pv 2` is a second
// PersistentVolume, which belongs with `claim 2` and `volume 2`. A semicolon starts another mapping
// that changes the earlier ones, and there null removes an entry or a field.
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
