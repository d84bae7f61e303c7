// Which volumes and snapshots an undelete brings back. Nothing here changes anything.
#pragma once

#include "cli/adopt_run.h"

struct undelete {
    struct adopt_run run;
    struct arena *arena;
    enum item_kind kind;
    bool may_erase_others;
    const char *name, *namespace; // one of the two
    struct json *kept[ITEM_KINDS];
    struct json *chosen[ITEM_KINDS]; // arrays of items, kept or not
};

// Whether this item of a listing has the name, or is in the namespace, that was given.
bool undelete_is_asked_for(const struct undelete *undelete, const struct json *item);
// Reads the store and the cluster, once no deletion that matters here is still going on.
int undelete_await_deletions(struct undelete *undelete, struct err *err);
// Fills `chosen`. A volume that cannot be chosen gets a failure among the run's results.
int undelete_choose(struct undelete *undelete, struct err *err);
// Asks first if the data might come to another tenant.
enum exit_status undelete_confirm_namespace(const struct invocation *invocation,
                                            const struct undelete *undelete);
