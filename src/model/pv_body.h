// The PersistentVolume of a volume of the store, whoever makes it. Pure.
#pragma once

#include "codec/json.h"
#include "store/record.h"

struct pv_terms {
    const char *name, *store_id;
    struct record_owner claim; // without a uid, it is reserved for whichever claim has the name
    const char *reclaim_policy;
    const char *const *mount_options; // may be NULL
};

// Has `metadata` and `spec` alone. Of the record it takes id, bytes, block and fs_type.
struct json *pv_body(struct arena *arena, const struct record *volume,
                     const struct pv_terms *terms);
