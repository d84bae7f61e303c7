// Cuts a response into its objects as it arrives, so that only one of them is in memory at a time.
#pragma once

#include "codec/json_trim.h"
#include "kube/object.h"

// Of what is kept of one object, and of a list without its items. An API server stores 2 MiB at
// most, and writes at most six bytes for each.
enum { SPLITTER_MAX_BYTES = 16 * 1024 * 1024 };

struct nesting {
    size_t depth;
    bool in_string, escaped;
};

// Zero it, and set the first four members.
struct splitter {
    bool is_list; // the objects are the "items" of one list; else they are watch events
    // `object` is parsed lazily, and is valid during the call. False stops the feeding, and the
    // splitter is then not touched again, so the callback may free it.
    bool (*found)(void *context, const struct json *object);
    void *context;
    const struct kube_kind *kind; // what it does not use is dropped on arrival; NULL keeps all

    struct arena arena;
    struct json_fields *fields; // made when needed, so that a quiet watch holds no memory
    struct json_trimmer object;
    struct buf envelope;
    struct nesting nesting;
    bool in_items, in_object;
};

int splitter_feed(struct splitter *splitter, const char *bytes, size_t size, struct err *err);
// At the end of a list: the list with its items left out.
int splitter_envelope(const struct splitter *splitter, struct arena *arena, struct json **ret,
                      struct err *err);
// Leaves it zeroed.
void splitter_free(struct splitter *splitter);
