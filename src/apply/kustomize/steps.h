// The steps of a build. Each reads its own fields of a kustomization that shape_check has passed.
#pragma once

#include "apply/kustomize/field_specs.h"

// What a kustomization has gathered. A component goes on with that of its parent.
struct gathered {
    struct list resources;
    const struct field_specs *specs;
};

void generators_run(struct build *build, const struct json *kustomization, struct list *resources);

void patches_apply_strategic(struct build *build, const struct json *entries,
                             struct list *resources);
// For `patches`, or with `only_json` for `patchesJson6902`.
void patches_apply(struct build *build, const struct json *entries, bool only_json,
                   struct list *resources);

void transform_namespace(struct build *build, const struct json *namespace, struct gathered *all);
void transform_names(struct build *build, const struct json *affix, enum section section,
                     struct gathered *all);
// For labels and annotations.
void transform_pairs(struct build *build, const struct json *pairs, enum section section,
                     const struct gathered *all);
void transform_replicas(struct build *build, const struct json *entry, struct gathered *all);
void transform_images(struct build *build, const struct json *entry, struct gathered *all);

void replacements_apply(struct build *build, const struct json *entries, struct list *resources);

// These two run once, when the whole tree is gathered.
void generators_add_hashes(struct build *build, struct list *resources);
void references_follow(struct build *build, struct gathered *all);
