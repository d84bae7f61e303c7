#include "model/claim_description.h"

#include "base/str.h"
#include "model/names.h"

enum { LONGEST_VALUE_BYTES = 4096, MOST_BYTES = 16384 };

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
        if (each->length > LONGEST_VALUE_BYTES || bytes + size > MOST_BYTES) {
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
