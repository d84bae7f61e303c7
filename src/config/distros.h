// Where MicroShift, k3s, RKE2, k0s, MicroK8s and kubeadm keep what Orlop needs. At first boot Orlop
// starts before any of them has run, so being installed counts too.
#pragma once

#include "base/arena.h"
#include "config/config.h"

// Holds a store marker that does not depend on the kubelet's directory, which can move or be
// hidden.
#define CONFIG_OWN_MARKER_DIR "/var/lib/orlop-marker"

// The kubeconfigs to try when none was named, NULL-terminated: the files in $KUBECONFIG if that is
// set; else /etc/orlop/kubeconfig and each distribution's own. None need exist yet.
const char **config_kubeconfig_candidates(struct arena *arena);

struct distro_facts {
    const char *name;        // "MicroShift", ...; NULL if none was recognised
    const char *kubelet_dir; // a running kubelet's, or else the distribution's
    // False if nothing shows that a kubelet will use that directory. Orlop must then not make it:
    // MicroK8s links /var/lib/kubelet to its own only if that name is free.
    bool expects_kubelet;
    const char *node_name; // the one that the distribution has pinned, or else the host name
};

// Looks at the files under `root`, which is "" except in tests. Results do not include it.
struct distro_facts config_detect_distro(struct arena *arena, const char *root);

// Where a kubelet's directory holds store markers.
const char *config_marker_dir(struct arena *arena, const char *kubelet_dir);
// Whether CONFIG_OWN_MARKER_DIR is used. A daemon that is given both its directories keeps to them,
// and so can run beside others and as any user.
bool config_uses_own_marker(const struct config *config);
// Every directory in which this or an older release may have left a store marker, NULL-terminated.
const char **config_marker_dirs(struct arena *arena, const struct config *config,
                                const char *kubelet_dir);
