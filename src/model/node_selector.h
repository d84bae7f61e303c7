// Whether a node is one that a volume's affinity or a class's allowed topologies name.
#pragma once

#include "codec/json.h"

// `terms` are nodeSelectorTerms or allowedTopologies: any one may match, with all its expressions.
bool node_selector_matches(const struct json *terms, const char *node_name,
                           const struct json *node_labels);
