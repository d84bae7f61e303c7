// Cuts a response into its objects as it arrives, so that only one of them is in memory at a time.
#pragma once

#include "codec/json.h"

enum { SPLITTER_MAX_BYTES = 8 * 1024 * 1024 }; // of one object, and of a list without its items

struct nesting {
    size_t depth;
    bool in_string, escaped;
};

// Zero it, and set the first three members.
struct splitter {
    bool is_list; // the objects are the "items" of one list; else they follow one another
    // `object` lacks its managed fields, and is valid during the call. False stops the feeding,
    // and the splitter is then not touched again, so the callback may free it.
    bool (*found)(void *context, const struct json *object);
    void *context;

    struct buf object, envelope;
    struct nesting nesting;
    bool in_items, in_object;
};

// Cuts metadata.managedFields out of an object's text. It is more than half of most objects, and
// no cache keeps it.
void drop_managed_fields(struct buf *object);

int splitter_feed(struct splitter *splitter, const char *bytes, size_t size, struct err *err);
// At the end of a list: the list with its items left out.
int splitter_envelope(const struct splitter *splitter, struct arena *arena, struct json **ret,
                      struct err *err);
// Leaves it zeroed.
void splitter_free(struct splitter *splitter);
