// Removes what Orlop once applied for the plan's bundles and the plan no longer has.
#pragma once

#include "apply/install/install.h"

// Only for a plan that was applied without a problem. What goes is appended to its manifests.
// In the management cluster it looks only into `management_namespace`.
void prune(const struct installer *installer, const char *management_namespace);
// For a run without a problem that does not prune. A claim that was renamed starts empty, so if one
// was created, this notes those that the plan no longer has.
void prune_note_old_claims(const struct installer *installer);
// Whether deleting an object of this kind can destroy data. Those are never pruned.
bool kind_holds_data(const char *api_version, const char *kind);
// Labels get copied, by people and by controllers; the server's record of who applied does not.
bool was_applied_by_orlop(const struct json *object);
// All that it reads.
#define APPLIER_FIELDS "metadata.managedFields.manager metadata.managedFields.operation"
