// The objects that one render or apply is about, and what became of each.
#pragma once

#include "base/list.h"
#include "codec/json.h"

// On every object but a Namespace, which bundles may share. Its value is the bundle's name,
// unless an embedded manifest gives another to keep its object from being pruned.
#define BUNDLE_LABEL "apply.orlop/bundle"
// On a hosted controller's objects, which the management cluster's own --prune must not take.
#define HOSTED_LABEL "apply.orlop/hosted"
// On what came from -f: the absolute path that was given, which limits what --prune may remove.
#define SOURCE_ANNOTATION "apply.orlop/source"
#define HYPERSHIFT_PRIORITY_CLASS "hypershift-control-plane"
#define MANIFESTS_BUNDLE "manifests" // all of manifests.d
#define FILES_BUNDLE "files"         // all of -f

// A standalone cluster is the guest, and gets the management cluster's objects too.
enum cluster_role { CLUSTER_GUEST, CLUSTER_MANAGEMENT, CLUSTER_ROLES };

static inline const char *cluster_role_name(enum cluster_role role)
{
    return role == CLUSTER_GUEST ? "guest" : "management";
}

struct bundle {
    const char *name;
    const char *prefix; // of its conditions' types
    bool embedded;
    struct json *problems; // sentences, each of which fails the run
    const char *reason;    // the first problem's, in one word
    struct json *notes;    // sentences that do not
    bool guarded;          // its CSIDrivers are known to be Orlop's, or absent
    struct list_link link;
};

enum outcome {
    OUTCOME_PENDING,
    OUTCOME_CREATED,
    OUTCOME_CHANGED,
    OUTCOME_UNCHANGED,
    OUTCOME_FOREIGN, // someone else installed it, so it was left alone
    OUTCOME_PRUNED,
    OUTCOME_FAILED,
    OUTCOME_BLOCKED, // by its bundle's foreign CSIDriver
};

struct manifest {
    struct json *json;
    const char *api_version, *kind, *name;
    const char *namespace; // NULL if it names none; the apply settles that with the server
    const char *file;
    const char *source; // for SOURCE_ANNOTATION, or NULL
    struct bundle *bundle;
    enum cluster_role cluster;
    unsigned position;                   // in the order of adding, which sorting loses
    const struct manifest *outranked_by; // the class that is the default in its stead
    const struct json *awaits;           // what a class needs before it may be the default
    const char *if_forbidden;            // a note to give instead of failing; may be NULL

    enum outcome outcome;
    bool settled;                  // needs no further attempt
    const char *reason, *obstacle; // why it is not settled
    const char *path, *uid;        // on the server, once known
    struct json *diff;             // lines; only in a dry run
    struct list_link link;
};

struct apply_plan {
    struct arena arena;
    const char *platform;
    struct list bundles;
    struct list manifests; // in the order of applying, after apply_plan_finish
    unsigned added;
    struct json *sources; // the absolute paths given with -f
    bool withholds_prune; // a file may have lost its content; a note names it
};

struct bundle *apply_plan_add_bundle(struct apply_plan *plan, const char *name, const char *prefix);
void apply_plan_problem(struct apply_plan *plan, struct bundle *bundle, const char *reason,
                        const char *format, ...) PRINTF(4, 5);
void apply_plan_note(struct apply_plan *plan, struct bundle *bundle, const char *format, ...)
    PRINTF(3, 4);
// Takes a document, or the items of a List. What is not a Kubernetes object becomes a problem.
void apply_plan_add_document(struct apply_plan *plan, struct bundle *bundle, const char *file,
                             struct json *document, enum cluster_role cluster);
// Labels the objects, drops repeated ones, leaves one default class and sorts by dependency.
void apply_plan_finish(struct apply_plan *plan);
// Chooses the default classes and sorts again, after a class has left or joined the candidates.
void apply_plan_choose_defaults(struct apply_plan *plan);
bool apply_plan_has_problems(const struct apply_plan *plan);
// The CRD among the manifests that defines this one's kind, or NULL.
const struct manifest *apply_plan_find_definition(const struct apply_plan *plan,
                                                  const struct manifest *object);

static inline struct manifest *manifest_next(const struct manifest *manifest)
{
    return LIST_OWNER(manifest->link.next, struct manifest);
}

// By API group ("" is the core) and kind.
bool manifest_is(const struct manifest *manifest, const char *group, const char *kind);
bool manifest_is_crd(const struct manifest *manifest);
bool manifest_is_group_class(const struct manifest *manifest);
// "Kind namespace/name"
const char *manifest_title(struct arena *arena, const struct manifest *manifest);
// Sets a label or annotation (`field`), or with a NULL value removes it.
void manifest_set_metadata(struct arena *arena, struct manifest *manifest, const char *field,
                           const char *key, const char *value);
// NULL removes it.
void manifest_set_namespace(struct arena *arena, struct manifest *manifest, const char *namespace);
// Of a workload or a Pod; else NULL.
struct json *manifest_pod_spec(const struct manifest *manifest);

// The annotation that makes a class of this kind the default, or NULL for any other kind.
const char *default_class_annotation(const struct manifest *manifest);
// Whether `other`, an object of the same kind, is a default that rules out `manifest` as one.
bool default_class_conflicts(const struct manifest *manifest, const struct json *other);
bool manifest_is_default_class(const struct manifest *manifest);
