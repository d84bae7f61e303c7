// The `target` of a patch, and the `select` and `reject` of a replacement.
#pragma once

#include "apply/kustomize/resource.h"

// By labelSelector and annotationSelector.
bool selector_takes_metadata(struct build *build, const struct json *selector,
                             const struct resource *resource);
// By group, version, kind, name and namespace, in any identity that the object has had.
bool selector_takes_any_identity(struct build *build, const struct json *selector,
                                 const struct resource *resource);
// By all of them, where the name and the namespace may be the first or the present ones.
bool selector_takes_for_patch(struct build *build, const struct json *selector,
                              const struct resource *resource);
