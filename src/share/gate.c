#include "share/gate.h"

#include "base/str.h"
#include "share/kinds.h"

static void follow_feature_gate(struct gate *gate)
{
    if (gate->api_is_absent)
        return;
    watch_begin(&gate->feature_gates, gate->client, &feature_gate_kind, "cluster");
    const struct kube_cache *cache = gate->feature_gates.cache;
    if (kube_cache_state(cache) == KUBE_CACHE_CURRENT) {
        const struct feature_gate *object = kube_cache_get(cache, NULL, "cluster");
        bool on = object && str_eq(object->feature_set, "TechPreviewNoUpgrade");
        gate->state = on ? GATE_ON : GATE_OFF;
    } else if (kube_cache_state(cache) == KUBE_CACHE_NOT_SERVED) {
        gate->state = GATE_OFF;
        gate->api_is_absent = true;
        watch_end(&gate->feature_gates);
    }
}

void gate_update(struct gate *gate)
{
    if (gate->mode == CONFIG_AUTO)
        follow_feature_gate(gate);
    else
        gate->state = gate->mode == CONFIG_ON ? GATE_ON : GATE_OFF;
    if (gate->state != GATE_ON) {
        watch_end(&gate->drivers);
        gate->driver = DRIVER_UNSEEN;
        return;
    }
    watch_begin(&gate->drivers, gate->client, &share_csi_driver_kind, SHARE_DRIVER);
    const struct kube_cache *cache = gate->drivers.cache;
    if (kube_cache_state(cache) == KUBE_CACHE_CURRENT) {
        const struct share_csi_driver *driver = kube_cache_get(cache, NULL, SHARE_DRIVER);
        gate->driver = !driver ? DRIVER_UNSEEN : driver->managed ? DRIVER_MANAGED : DRIVER_FOREIGN;
    }
}

const char *gate_obstacle(const struct gate *gate)
{
    if (gate->state == GATE_OFF)
        return "shared resources are off on this node; set sharedResource: true in Orlop's "
               "configuration";
    if (gate->driver == DRIVER_FOREIGN)
        return "CSIDriver " SHARE_DRIVER " lacks the annotation " SHARE_MANAGED_ANNOTATION
               ", so it is somebody else's; uninstall that driver and delete the object, or set "
               "sharedResource: false";
    if (gate->driver == DRIVER_MANAGED)
        return NULL;
    const struct kube_cache *awaited =
        gate->drivers.cache ? gate->drivers.cache : gate->feature_gates.cache;
    return str_or(awaited ? kube_cache_problem(awaited) : NULL,
                  "CSIDriver " SHARE_DRIVER " does not exist yet; with apply: false, run "
                  "`orlop apply --bundle shared-resource`");
}

void gate_stop(struct gate *gate)
{
    watch_end(&gate->feature_gates);
    watch_end(&gate->drivers);
}
