// What of a claim goes with its data into its record, an archive or a migration. Pure.
#pragma once

#include "model/kinds.h"

// False for an annotation that binds a claim to a volume or a node, and for RECOVERY_ANNOTATION,
// which applies to one recovery only.
bool claim_annotation_is_portable(const char *key);
// {annotations, annotationsOmitted}, or NULL if there is nothing to say. The daemon keeps this for
// every claim, so it leaves out what is too large, and then sets the flag.
const struct json *claim_annotations_to_keep(struct arena *arena, const struct json *annotations);
// Those and its labels as the text of one object, for a record; NULL if there is nothing to say.
const char *claim_description_text(struct arena *arena, const struct claim *claim);
// The annotations in such an object that make up a schedule; NULL if there are none.
struct json *claim_description_schedule(struct arena *arena, const struct json *description);
