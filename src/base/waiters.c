#include "base/waiters.h"

struct waiter {
    void (*done)(void *context);
    void *context;
    struct list_link link;
};

void waiters_add(struct list *waiters, void (*done)(void *context), void *context)
{
    struct waiter *waiter = xmalloc(sizeof *waiter);
    *waiter = (struct waiter){.done = done, .context = context};
    list_append(waiters, &waiter->link);
}

void waiters_answer(struct list *waiters)
{
    struct list due = *waiters;
    *waiters = (struct list){0};
    LIST_FOREACH (struct waiter, waiter, &due) {
        waiter->done(waiter->context);
        free(waiter);
    }
}
