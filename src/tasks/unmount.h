// Takes the store's volumes out of this mount namespace, so that removing the kubelet's directory
// cannot reach their files. It goes by the kernel's mount table, needs neither the daemon nor a
// readable record, and removes no file or directory. It blocks.
#pragma once

#include "codec/json.h"

// Appends each path that it has unmounted to the array `unmounted`, after a failure too. Success
// means that no kubelet runs in `kubelet_dir`, and that no volume can be reached from there.
int unmount_all_volumes(const char *state_dir, const char *kubelet_dir, struct arena *arena,
                        struct json *unmounted, struct err *err);
