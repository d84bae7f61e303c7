// Which page of a list sync.c asks for next. Pages get shorter where the objects are large, so
// neither their size nor their number limits a list.
#pragma once

#include "kube/client/client.h"

// Zero it, and set the first two members.
struct kube_pager {
    const char *path;   // with or without a query
    const char *fields; // as in kube_trim
    unsigned limit;
    char *token;
    bool ended;
};

// The request for the next page, in `arena`. False after the last page.
bool kube_pager_next(struct kube_pager *pager, struct arena *arena, struct kube_request *request,
                     struct kube_trim *trim);
// Takes the reply, whose "items" are the caller's. False if it is a failure that ends the list.
bool kube_pager_take(struct kube_pager *pager, int status, const struct json *body);
void kube_pager_free(struct kube_pager *pager);

#define auto_pager __attribute__((cleanup(kube_pager_free)))
