// Which keys a change puts in question. The callbacks' context is the view, whose indexes they
// also keep.
#pragma once

#include "controllers/reconcilers.h"

typedef void trigger_fn(void *view, const struct kube_object *old,
                        const struct kube_object *current);

trigger_fn *trigger_of(enum cache_id cache);
void trigger_on_item(void *view, enum item_kind kind, const char *id);
// Puts every key in question.
void trigger_everything(void *view);
