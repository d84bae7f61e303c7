// Strategic merge patches as kustomize applies them, which is not quite as the API server does.
#pragma once

#include "apply/kustomize/value.h"

// Changes the object and uses up the patch. Returns false if the patch deletes the object.
bool strategic_merge(struct build *build, struct json *object, struct json *patch);
