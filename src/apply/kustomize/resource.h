// An object in a build, with the names that it has had. Patches and references may use any of them.
#pragma once

#include "apply/kustomize/value.h"

// Kustomize keeps an object's history in its annotations. So a JSON patch finds
// metadata.annotations present, and a patch that replaces them erases the history. This annotation
// stands in for that.
#define HISTORY_ANNOTATION "internal.config.kubernetes.io/previousNames"
#define NO_NAMESPACE "_non_namespaceable_"

// No string is NULL. In a selector, an empty one matches any.
struct gvk {
    const char *group, *version, *kind;
};

struct identity {
    const char *kind, *name, *namespace;
    const char *scope; // the namespace, "default" or NO_NAMESPACE
    const struct identity *earlier;
};

struct affix {
    const char *text;
    const struct affix *earlier;
};

struct resource {
    struct json *json;
    const char *file;
    const char *group, *version;
    struct identity id;
    const struct affix *affixes[2]; // prefixes and suffixes
    bool needs_hash;
    struct list_link link;
};

// The objects in the buffer, with Lists unpacked.
struct list resources_parse(struct build *build, const char *file);
struct resource *resource_new(struct build *build, struct json *json, const char *file);
// Call it after each change that may touch the object's kind or metadata.
void resource_changed(struct build *build, struct resource *resource);
void resource_mark_history(struct build *build, struct resource *resource);
// Call it before a change of name, namespace or kind.
void resource_remember(struct build *build, struct resource *resource);
const struct identity *resource_original(struct build *build, const struct resource *resource);
bool resource_is_cluster_wide(const struct resource *resource);
// Whether the selector takes the object, with `kind` in place of its own.
bool resource_is(struct build *build, const struct resource *resource, const char *kind,
                 const struct gvk *selector);
bool gvk_selects(struct build *build, const struct gvk *selector, const struct gvk *gvk);
struct gvk gvk_read(struct build *build, const struct json *entry);

struct json *resource_metadata(struct build *build, const struct resource *resource);
// Turns the values of the labels or annotations into text, and removes the field if it is empty.
void resource_spell_out(struct build *build, struct resource *resource, const char *field);
// Sets the name and the namespace; an empty one is removed.
void resource_set_name(struct build *build, struct resource *resource, const struct identity *id);

// The one object that has or had the identity of `wanted`, or NULL.
struct resource *resources_find(struct build *build, const struct list *resources,
                                const struct resource *wanted);
void resources_check_unique(struct build *build, struct list *resources);
