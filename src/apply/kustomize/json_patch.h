// JSON patches (RFC 6902), with the liberties of kustomize's library: an index may count from the
// end, and `replace` may name an absent member.
#pragma once

#include "apply/kustomize/value.h"

// The object and the operations must be settled.
void json_patch(struct build *build, struct json *object, const struct json *operations);
