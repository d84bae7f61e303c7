#include "model/claim_description.h"

#include "base/str.h"
#include "model/names.h"

enum { LONGEST_VALUE_BYTES = 4096, MOST_BYTES = 16384, MOST_SCHEDULE_BYTES = 4096 };
// Well within what a record may hold, even if every byte has to be escaped again.
enum { LONGEST_TEXT_BYTES = 64 * 1024 };

bool claim_annotation_is_portable(const char *key)
{
    return !str_after(key, "pv.kubernetes.io/") && !str_after(key, "volume.kubernetes.io/") &&
           !str_after(key, "volume.beta.kubernetes.io/") && !str_eq(key, RECOVERY_ANNOTATION);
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
        // Other annotations must not crowd out the schedule.
        size_t most =
            MOST_BYTES + (str_after(each->key, SCHEDULE_PREFIX) ? MOST_SCHEDULE_BYTES : 0);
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

const char *claim_description_text(struct arena *arena, const struct claim *claim)
{
    struct json *description = json_parse_or_null(arena, str_or(claim->annotations, "{}"));
    if (claim->labels && strlen(claim->labels) <= MOST_BYTES)
        json_set(description, "labels", json_parse_or_null(arena, claim->labels));
    else if (claim->labels)
        json_set(description, "labelsOmitted", json_build(arena, "true"));
    const char *text = json_text(arena, description);
    if (strlen(text) > LONGEST_TEXT_BYTES)
        return "{\"annotationsOmitted\":true,\"labelsOmitted\":true}";
    return description->length ? text : NULL;
}
