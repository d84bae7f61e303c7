// The Secret that a snapshot or group class names for its driver. Orlop never reads it: it only
// writes the reference on the content, where the driver's sidecar finds it.
#pragma once

#include "codec/json.h"

struct secret_reference {
    const char *namespace, *name; // both NULL if the class names none
};

struct secret_subject {
    const char *snapshot_namespace, *snapshot_name, *content_name;
    bool is_group; // its class's parameters and tokens have other names
};

int secret_template_resolve(struct arena *arena, const struct json *class_parameters,
                            const struct secret_subject *subject, struct secret_reference *ret,
                            struct err *err);
