// Where in which kinds each transformer works: kustomize's defaults, and `configurations`.
#pragma once

#include "apply/kustomize/resource.h"

enum section {
    SECTION_PREFIX = 'P',
    SECTION_SUFFIX = 'S',
    SECTION_NAMESPACE = 'N',
    SECTION_COMMON_LABELS = 'C',
    SECTION_LABELS = 'L',
    SECTION_TEMPLATE_LABELS = 'T',
    SECTION_ANNOTATIONS = 'A',
    SECTION_IMAGES = 'I',
    SECTION_REPLICAS = 'R',
    SECTION_REFERENCES = 'F',
};

struct field_spec {
    enum section section;
    bool create;
    struct gvk gvk;
    struct gvk referent; // of a reference
    const char *path, **parts;
    const char *order;
};

// Never changed once it is made. NULL is the empty set.
struct field_specs {
    size_t count;
    const struct field_spec *items[];
};

// The defaults, and the files that the kustomization's `configurations` names.
const struct field_specs *field_specs_load(struct build *build, const struct json *kustomization);
const struct field_specs *field_specs_merge(struct build *build, const struct field_specs *old,
                                            const struct field_specs *added);
// Those for one entry of `labels`, as SECTION_LABELS.
const struct field_specs *field_specs_for_labels(struct build *build, const struct field_specs *all,
                                                 const struct json *entry);

struct field_visitor {
    void (*visit)(struct build *build, struct json *field, void *context);
    void *context;
    enum json_type create; // what an absent field becomes, if the spec says so; JSON_NULL for none
};

// Visits the fields at the spec's path, through any lists, whatever the object's kind.
void field_spec_visit(struct build *build, const struct field_spec *spec, struct resource *resource,
                      const struct field_visitor *visitor);
