#include "model/pv_body.h"

#include "base/str.h"
#include "codec/quantity.h"
#include "model/names.h"
#include "store/access_modes.h"

struct json *pv_body(struct arena *arena, const struct record *volume, const struct pv_terms *terms)
{
    const struct record_owner *claim = &terms->claim;
    bool erases = str_eq(terms->reclaim_policy, "Delete");
    struct json *metadata =
        json_build(arena, "{name: %s, annotations: {%s: %s}, finalizers: [%s]}", terms->name,
                   PROVISIONED_BY_ANNOTATION, HOSTPATH_DRIVER, erases ? PV_FINALIZER : NULL);
    struct json *spec = json_build(
        arena,
        "{claimRef: {apiVersion: v1, kind: PersistentVolumeClaim, namespace: %s, name: %s, uid: "
        "%s}, storageClassName: %s, persistentVolumeReclaimPolicy: %s, accessModes: %p, "
        "mountOptions: %p, volumeMode: %s, capacity: {storage: %s}, csi: {driver: %s, "
        "volumeHandle: %s, fsType: %s}, nodeAffinity: {required: {nodeSelectorTerms: "
        "[{matchExpressions: [{key: %s, operator: In, values: [%s]}]}]}}}",
        claim->namespace, claim->name, claim->uid, claim->class_name, terms->reclaim_policy,
        json_new_strings(arena, access_modes_names(arena, claim->access_modes)),
        terms->mount_options ? json_new_strings(arena, terms->mount_options) : NULL,
        volume->block ? "Block" : "Filesystem", quantity_format(volume->bytes).text,
        HOSTPATH_DRIVER, volume->id, volume->block ? NULL : volume->fs_type, HOSTPATH_TOPOLOGY_KEY,
        terms->store_id);
    return json_build(arena, "{metadata: %p, spec: %p}", metadata, spec);
}
