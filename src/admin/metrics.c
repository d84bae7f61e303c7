#include "admin/admin.h"

static struct json *counter(struct arena *arena, const char *name, const char *help, int64_t value)
{
    return json_build(arena, "{name: %s, type: counter, help: %s, samples: [{value: %ld}]}", name,
                      help, value);
}

struct json *admin_metrics(const struct admin *admin, struct arena *arena)
{
    // The names are those of OpenShift's driver, so that its dashboards and alerts keep working.
    struct share_counters shares = shares_counters(admin->shares);
    return json_build(arena, "{metrics: [%p, %p]}",
                      counter(arena, "openshift_csi_share_mount_requests_total",
                              "Mounts of a share that were attempted.", shares.mount_requests),
                      counter(arena, "openshift_csi_share_mount_failures_total",
                              "Attempted mounts of a share that failed.", shares.mount_failures));
}
