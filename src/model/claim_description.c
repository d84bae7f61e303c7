#include "model/claim_description.h"

#include "base/str.h"
#include "kube/name.h"
#include "model/names.h"
#include "model/timetable.h"

#define HELM_NAMESPACE_ANNOTATION "meta.helm.sh/release-namespace"

enum { LONGEST_VALUE_BYTES = 4096, MOST_BYTES = 16384, MOST_POLICY_BYTES = 8192 };
// Well within what a record may hold, even if every byte has to be escaped again.
enum { LONGEST_TEXT_BYTES = 64 * 1024 };

bool claim_annotation_is_portable(const char *key)
{
    return !str_after(key, "pv.kubernetes.io/") && !str_after(key, "volume.kubernetes.io/") &&
           !str_after(key, "volume.beta.kubernetes.io/") && !str_eq(key, RECOVERY_ANNOTATION);
}

static bool is_policy(const char *key)
{
    return str_after(key, SCHEDULE_PREFIX) || str_after(key, BACKUP_PREFIX);
}

const struct json *class_annotations_to_keep(struct arena *arena, const struct json *annotations)
{
    struct json *kept = json_new(arena, JSON_OBJECT);
    size_t bytes = 0;
    JSON_FOREACH (each, annotations) {
        size_t size = strlen(each->key) + each->length;
        if (!is_policy(each->key) || !json_string(each) || bytes + size > MOST_POLICY_BYTES)
            continue;
        bytes += size;
        json_set(kept, each->key, json_copy(arena, each));
    }
    return kept->length ? kept : NULL;
}

const struct json *claim_annotations_to_keep(struct arena *arena, const struct json *annotations)
{
    struct json *kept = json_new(arena, JSON_OBJECT);
    size_t bytes = 0;
    bool omitted = false;
    JSON_FOREACH (each, annotations) {
        // kubectl's copy of the whole claim is large, and the next `kubectl apply` writes it again.
        if (!claim_annotation_is_portable(each->key) ||
            str_eq(each->key, "kubectl.kubernetes.io/last-applied-configuration"))
            continue;
        size_t size = strlen(each->key) + each->length;
        // Other annotations must not crowd out the schedule, or what is said of backups.
        size_t most = MOST_BYTES + (is_policy(each->key) ? MOST_POLICY_BYTES : 0);
        if (each->length > LONGEST_VALUE_BYTES || bytes + size > most) {
            omitted = true;
            continue;
        }
        bytes += size;
        json_set(kept, each->key, json_copy(arena, each));
    }
    if (!kept->length && !omitted)
        return NULL;
    return json_build(arena, "{annotations: %p, annotationsOmitted: %p}", kept,
                      omitted ? json_build(arena, "true") : NULL);
}

struct json *claim_description_schedule(struct arena *arena, const struct json *description)
{
    struct json *schedule = json_new(arena, JSON_OBJECT);
    JSON_FOREACH (each, json_member(description, "annotations"))
        if (str_after(each->key, SCHEDULE_PREFIX))
            json_set(schedule, each->key, json_copy(arena, each));
    return schedule->length ? schedule : NULL;
}

static struct json *group_name(struct arena *arena, const char *group)
{
    return group ? json_new_string(arena, group, strnlen(group, KUBE_LONGEST_NAME)) : NULL;
}

// A group that the class states in a label becomes an annotation, and so outlasts the class too.
static struct json *describe_class(struct arena *arena, const struct storage_class *class)
{
    struct json *annotations = json_parse_or_null(arena, str_or(class->annotations, "{}"));
    json_set(annotations, SCHEDULE_GROUP_KEY,
             group_name(arena, timetable_stated_group(&class->schedule)));
    return json_build(
        arena,
        "{parameters: %p, mountOptions: %p, reclaimPolicy: %s, volumeBindingMode: %s, "
        "allowVolumeExpansion: %d, annotations: %p}",
        json_parse_or_null(arena, class->parameters),
        strv_length(class->mount_options) ? json_new_strings(arena, class->mount_options) : NULL,
        class->reclaim_policy, class->binding_mode, class->allows_expansion,
        annotations->length ? annotations : NULL);
}

static void add_class(struct arena *arena, struct json *description, const struct claim *claim,
                      const struct storage_class *class, const char *earlier)
{
    const struct json *before = class ? NULL : json_parse_or_null(arena, earlier);
    struct json *spec =
        class ? describe_class(arena, class) : json_copy(arena, json_member(before, "class"));
    const struct schedule_annotations inherited = {
        .group = json_string(json_member(json_member(spec, "annotations"), SCHEDULE_GROUP_KEY))};
    json_set(description, "class", spec);
    json_set(description, "group",
             group_name(arena, timetable_group(&claim->schedule, &inherited)));
}

const char *claim_description_text(struct arena *arena, const struct claim *claim,
                                   const struct storage_class *class, const char *earlier)
{
    struct json *description = json_parse_or_null(arena, str_or(claim->annotations, "{}"));
    if (claim->labels && strlen(claim->labels) <= MOST_BYTES)
        json_set(description, "labels", json_parse_or_null(arena, claim->labels));
    else if (claim->labels)
        json_set(description, "labelsOmitted", json_build(arena, "true"));
    if (claim->requested_bytes > 0)
        json_set(description, "requestedBytes", json_build(arena, "%ld", claim->requested_bytes));
    add_class(arena, description, claim, class, earlier);
    const char *text = json_text(arena, description);
    if (strlen(text) > LONGEST_TEXT_BYTES)
        return "{\"annotationsOmitted\":true,\"labelsOmitted\":true}";
    return description->length ? text : NULL;
}

// These annotations identify the old PVC. kubectl or Argo CD might prune a PVC of another name that
// carried them.
static bool names_the_old_claim(const char *key)
{
    return str_eq(key, "kubectl.kubernetes.io/last-applied-configuration") ||
           str_eq(key, "argocd.argoproj.io/tracking-id");
}

// An archive or a backup may be hand-made, so the annotations are filtered again here, as they are
// on their way in.
struct json *claim_annotations_for_copy(struct arena *arena, const char *namespace,
                                        const char *name, const struct json *old)
{
    const char *old_namespace = json_get_string(old, "namespace");
    bool is_same = str_eq(namespace, old_namespace) && str_eq(name, json_get_string(old, "name"));
    struct json *kept = json_new(arena, JSON_OBJECT);
    JSON_FOREACH (each, json_member(old, "annotations")) {
        const char *value = json_string(each);
        if (!each->key || !value || !claim_annotation_is_portable(each->key) ||
            (!is_same && names_the_old_claim(each->key)))
            continue;
        // Helm takes a claim over only for a release in the namespace that this names.
        if (str_eq(each->key, HELM_NAMESPACE_ANNOTATION) && str_eq(value, old_namespace))
            value = namespace;
        struct json *copy = json_build(arena, "%s", value);
        copy->key = each->key;
        json_append(kept, copy);
    }
    return kept;
}
