// Where MicroShift, k3s, k0s, MicroK8s and kubeadm keep what Orlop needs. At first boot Orlop
// starts before any of them has run, so being installed counts too.
#pragma once

#include "base/arena.h"

// The kubeconfigs to try when none was named, NULL-terminated: the files in $KUBECONFIG if that is
// set; else /etc/orlop/kubeconfig and each distribution's own. None need exist yet.
const char **config_kubeconfig_candidates(struct arena *arena);

struct distro_facts {
    const char *name; // "MicroShift", ...; NULL if none was recognised
    const char *kubelet_dir;
    const char *node_name; // the one that the distribution has pinned, or else the host name
};

// Looks at the files under `root`, which is "" except in tests. Results do not include it.
struct distro_facts config_detect_distro(struct arena *arena, const char *root);
