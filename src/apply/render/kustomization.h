// The part of kustomize that Orlop has: resources, namespace and images.
#pragma once

#include "apply/plan.h"

struct kustomization {
    const char *const *resources; // paths, NULL-terminated
    const char *namespace;
    const struct json *images;
};

bool kustomization_is_named(const char *file_name);
// Refuses any other field by name.
int kustomization_read(struct arena *arena, const char *path, struct kustomization *ret,
                       struct err *err);
// Changes `first` and all the manifests after it.
void kustomization_transform(struct apply_plan *plan, const struct kustomization *kustomization,
                             struct manifest *first);
