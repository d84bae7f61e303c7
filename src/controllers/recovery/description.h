// What a volume's record says of its claim. The reconciler that keeps it is in reconcilers.h.
#pragma once

#include "controllers/view.h"

// As in struct record. The strings may be NULL.
struct description {
    const char *text, *namespace_uid;
    bool disposable;
};

// `earlier` is the text that the record has, or NULL.
struct description description_of(const struct view *view, struct arena *arena,
                                  const struct claim *claim, const char *earlier);
