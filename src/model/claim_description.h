// What of a claim goes with its data into its record, an archive or a migration. Pure.
#pragma once

#include "model/kinds.h"

// False for an annotation that binds a claim to a volume or a node, and for RECOVERY_ANNOTATION,
// which applies to one recovery only.
bool claim_annotation_is_portable(const char *key);
// {annotations, annotationsOmitted}, or NULL if there is nothing to say. The daemon keeps this for
// every claim, so it leaves out what is too large, and then sets the flag.
const struct json *claim_annotations_to_keep(struct arena *arena, const struct json *annotations);
// The annotations of a class that its claims inherit: their schedule and their backups. NULL if
// there are none.
const struct json *class_annotations_to_keep(struct arena *arena, const struct json *annotations);
// A claim's kept annotations, labels, request, class and group, as the text of one object for a
// record; NULL if there is nothing to say. `class` is NULL if it does not exist; what `earlier`,
// the last such text or NULL, says of it then stands.
const char *claim_description_text(struct arena *arena, const struct claim *claim,
                                   const struct storage_class *class, const char *earlier);
// For a new claim with the data of `old`, which is as an archive's manifest or a backup describes
// it.
struct json *claim_annotations_for_copy(struct arena *arena, const char *namespace,
                                        const char *name, const struct json *old);
// The annotations in such an object that make up a schedule; NULL if there are none.
struct json *claim_description_schedule(struct arena *arena, const struct json *description);
