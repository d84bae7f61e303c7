// The parameters of StorageClasses and VolumeSnapshotClasses, and the attributes of inline volumes.
// Pure. All refusals are -EINVAL.
#pragma once

#include "codec/json.h"
#include "volume/capture/capture.h"

enum parameters_of { PARAMETERS_OF_VOLUME, PARAMETERS_OF_SNAPSHOT, PARAMETERS_OF_INLINE_VOLUME };

struct parameters {
    const char *type, *pool, *fs_type, *keep_deleted; // borrowed; each may be NULL
    int64_t bytes;                                    // an inline volume's size; 0 if none is given
    enum consistency consistency;
    int64_t max_pause_ms;
};

// `object` may be NULL.
int parameters_parse(const struct json *object, enum parameters_of of, struct parameters *ret,
                     struct err *err);
