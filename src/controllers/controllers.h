// Every reconciler of one daemon, with the caches that they share. Belongs to the loop thread.
#pragma once

#include "base/condition.h"
#include "config/machine.h"
#include "kube/client/client.h"
#include "volume/volume.h"

struct controllers;

enum snapshot_controller_mode {
    SNAPSHOT_CONTROLLER_AUTO, // stands down while another one is deployed
    SNAPSHOT_CONTROLLER_ON,
    SNAPSHOT_CONTROLLER_OFF,
};

struct controllers_options {
    struct kube_client *client;
    struct volumes *volumes; // NULL leaves the snapshot controller alone; else they observe it
    const char *node_name;   // borrowed
    struct machine_ids ids;  // borrowed
    enum snapshot_controller_mode snapshot_controller;
    bool auto_adopt;
    bool backs_up;
    // This machine's Node has another name, which the callee must write into `node_name`. NULL if
    // the name is configured.
    void (*rename)(void *context, const char *name);
    // The default StorageClass is to be given up or taken back, which an apply does.
    void (*default_class_changed)(void *context);
    void *context;
};

// Each controller starts once its caches are current.
struct controllers *controllers_start(const struct controllers_options *options);
// Call after applying bundles: kinds that were not served may be now.
void controllers_retry_now(struct controllers *controllers);
// Appends one condition for each controller, and one for each thing that needs a person.
void controllers_report(const struct controllers *controllers, struct arena *arena,
                        struct list *conditions);
// Whether the API server is known to have forgotten the item: no PersistentVolume or
// VolumeSnapshotContent names it. An inline volume is an orphan once the kubelet has forgotten it.
bool controllers_is_orphan(const struct controllers *controllers, const struct record *record);
// False while an object of this kept item is on its way out, and would have it deleted again.
bool controllers_may_undelete(const struct controllers *controllers, const struct record *record);
// A volume's claim: its namespace, name, accessModes, labels and annotations, from the cluster or
// else from the record.
struct json *controllers_describe_claim(const struct controllers *controllers,
                                        const struct record *volume, struct arena *arena);
// Whether the API server has said enough to tell.
bool controllers_know_orphans(const struct controllers *controllers);
// Whether the volume's claim is missing it; recovery.h has the rule.
bool controllers_is_lost(const struct controllers *controllers, const struct record *volume);
// Whether adoption is to give the item policy Retain, even if its record does not say so yet.
bool controllers_is_retained(const struct controllers *controllers, const struct record *record);
// No reconciler takes another step, for as long as the process lives.
void controllers_retire(struct controllers *controllers);
bool controllers_are_retired(const struct controllers *controllers);
// Before the client and the volumes stop.
void controllers_stop(struct controllers *controllers);
// Once the loop has run dry.
void controllers_free(struct controllers *controllers);
