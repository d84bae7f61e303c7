// The fields that a kustomization and the files of its settings may have.
#pragma once

#include "apply/kustomize/build.h"

enum shape { SHAPE_KUSTOMIZATION = 'K', SHAPE_CONFIGURATION = 'C', SHAPE_REPLACEMENT = 'R' };

// Refuses by name a field that is unknown, of another type or not supported. Like kustomize, it
// takes a field's name in any case, and corrects it. Any field may be null.
void shape_check(struct build *build, struct json *mapping, enum shape shape);
