// Selectors: whether a node is one that a volume's affinity or a class's allowed topologies name,
// and whether an object's labels match a label selector.
#pragma once

#include "codec/json.h"

// `terms` are nodeSelectorTerms or allowedTopologies: any one may match, with all its expressions.
bool node_selector_matches(const struct json *terms, const char *node_name,
                           const struct json *node_labels);

// A selector that asks for nothing matches everything.
bool label_selector_matches(const struct json *selector, const struct json *labels);
// As a list request takes it, such as "app=db,tier in (a,b)". Not escaped.
const char *label_selector_text(struct arena *arena, const struct json *selector);
