// Intrusive doubly linked lists. A zeroed list is empty, and a list may be moved by assignment.
#pragma once

#include "base/memory.h"

struct list_link {
    struct list_link *next, *previous;
};

struct list {
    struct list_link *first, *last;
};

static inline void list_append(struct list *list, struct list_link *link)
{
    *link = (struct list_link){.previous = list->last};
    *(list->last ? &list->last->next : &list->first) = link;
    list->last = link;
}

static inline void list_remove(struct list *list, struct list_link *link)
{
    *(link->previous ? &link->previous->next : &list->first) = link->next;
    *(link->next ? &link->next->previous : &list->last) = link->previous;
    *link = (struct list_link){0};
}

static inline void *list_owner(struct list_link *link, size_t offset)
{
    return link ? (char *)link - offset : NULL;
}

// Elements embed a `struct list_link link`.
#define LIST_OWNER(link_pointer, type) ((type *)list_owner(link_pointer, offsetof(type, link)))
#define LIST_FIRST(list, type) LIST_OWNER((list)->first, type)

// The body may remove and free the current element, and no other.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define LIST_FOREACH(type, item, list)                                                             \
    for (type *item = LIST_FIRST(list, type), *item##_next;                                        \
         item && (item##_next = LIST_OWNER(item->link.next, type), 1); item = item##_next)
// NOLINTEND(bugprone-macro-parentheses)
