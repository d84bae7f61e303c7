// Fills in a bundle's documents, as docs/writing-bundles.md describes. It works on the tree, not on
// the text, so no value can change a document's structure.
#pragma once

#include "codec/json.h"

// Follows a dotted name; through a list it gathers the rest of the name from every element.
// NULL for what is absent or null.
const struct json *template_lookup(struct arena *arena, const struct json *scope, const char *name);
// "name", "!name", "name=value", "name!=value", true, or a list of these, which must all hold.
bool template_holds(struct arena *arena, const struct json *scope, const struct json *condition);
// Returns the array of documents that `documents` stands for. Errors start with the line.
int template_expand(struct arena *arena, const struct json *scope, const struct json *documents,
                    struct json **ret, struct err *err);
