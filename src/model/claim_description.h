// What of a claim goes with its data into an archive or a migration. Pure.
#pragma once

#include "codec/json.h"

// False for an annotation that binds a claim to a volume or a node, and for RECOVERY_ANNOTATION,
// which applies to one recovery only.
bool claim_annotation_is_portable(const char *key);
// {annotations, annotationsOmitted}, or NULL if there is nothing to say. The daemon keeps this for
// every claim, so it leaves out what is too large, and then sets the flag.
const struct json *claim_annotations_to_keep(struct arena *arena, const struct json *annotations);
