// Go's regular expressions, without flags, named classes and word boundaries, which are refused.
#pragma once

#include "apply/kustomize/build.h"

// Whether the pattern matches a part of the text.
bool pattern_finds(struct build *build, const char *pattern, const char *text);
// Whether it matches all of the text. The empty pattern matches any.
bool pattern_matches(struct build *build, const char *pattern, const char *text);
