// Keeps a bundle's StorageClass from becoming the default while its driver cannot work, which is
// until its controller's Secret exists or the controller is available without it. A class that is
// the default stays so. Runs on a kube_thread.
#pragma once

#include "apply/install/install.h"

// Sets each class's `awaits`, and chooses the default among the others. Fails only if the cluster
// should be asked again.
int default_class_hold(struct apply_plan *plan, struct cluster *guest, struct err *err);
// After an install: if a class need not wait any more, applies the bundles' classes again.
void default_class_release(const struct installer *installer);
// Adds a note for each class that waits. Returns an array of what they wait for, or NULL.
const struct json *default_class_report(struct apply_plan *plan);
// Whether the wait is over for one of that array.
bool default_class_is_due(struct cluster *guest, const struct json *awaited);
