// Taking Orlop out of a cluster. It deletes nothing that stands for data, and has every volume and
// snapshot retained before it touches anything else, so no daemon on any node can be led to erase.
#pragma once

#include "kube/client/sync.h"

// Blocks, and may be repeated after any failure. Appends {action, kind, name} to `changes` for each
// object that it has changed or, in a dry run, would change.
int uninstall(struct kube_sync *api, bool dry_run, struct json *changes, struct err *err);
