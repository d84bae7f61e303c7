// Removes what Orlop once applied for the plan's bundles and the plan no longer has.
#pragma once

#include "apply/install/install.h"

// Only for a plan that was applied without a problem. What goes is appended to its manifests.
// In the management cluster it looks only into `management_namespace`.
void prune(const struct installer *installer, const char *management_namespace);
// Labels get copied, by people and by controllers; the server's record of who applied does not.
bool was_applied_by_orlop(const struct json *object);
// All that it reads.
#define APPLIER_FIELDS "metadata.managedFields.manager metadata.managedFields.operation"
