#include "tree/copy/path_log.h"

#include <string.h>

// A name takes as many pieces, with consecutive ids, as its length needs.
struct piece {
    char bytes[32];
};

enum { MEMORY_KIB = 64 };

struct path_log path_log_new(int scratch_fd)
{
    return (struct path_log){.notes = NOTES_OF(struct piece, scratch_fd, MEMORY_KIB)};
}

union whole_pieces {
    struct logged_name name;
    struct piece pieces[sizeof(struct logged_name) / sizeof(struct piece) + 1];
};

static size_t pieces_of(const struct logged_name *name)
{
    return (offsetof(struct logged_name, text) + strlen(name->text)) / sizeof(struct piece) + 1;
}

uint32_t path_log_add(struct path_log *log, uint32_t parent, uint32_t other_name, const char *text)
{
    union whole_pieces whole = {.pieces = {{{0}}}};
    whole.name.parent = parent;
    whole.name.other_name = other_name;
    memcpy(whole.name.text, text, strnlen(text, NAME_MAX));
    uint32_t id = log->last_id + 1;
    if (id >= PATH_LOG_IDS - ARRAY_LEN(whole.pieces))
        log->notes.error = -EOVERFLOW;
    for (size_t i = 0, count = pieces_of(&whole.name); i < count && !log->notes.error; i++)
        notes_put(&log->notes, ++log->last_id, &whole.pieces[i]);
    return id;
}

uint32_t path_log_add_trail(struct path_log *log, struct trail *trail)
{
    size_t level = trail->count;
    while (level > 0 && !trail->levels[level - 1].path_id)
        level--;
    for (; level < trail->count; level++)
        trail->levels[level].path_id = path_log_add(
            log, level ? trail->levels[level - 1].path_id : 0, 0, trail_name(trail, level));
    return trail_top(trail)->path_id;
}

void path_log_get(struct path_log *log, uint32_t id, struct logged_name *ret)
{
    union whole_pieces whole = {.pieces = {{{0}}}};
    for (uint32_t i = 0; i < pieces_of(&whole.name); i++)
        notes_get(&log->notes, id + i, &whole.pieces[i]);
    *ret = whole.name;
}

bool path_log_descend(struct path_log *log, struct path_descent *descent, struct logged_name *ret)
{
    struct buf *ids = &descent->ids;
    for (; descent->id; descent->id = ret->parent) {
        path_log_get(log, descent->id, ret);
        if (ret->parent)
            buf_add(ids, &descent->id, sizeof descent->id);
    }
    if (!ids->length)
        return false;
    uint32_t id;
    ids->length -= sizeof id;
    memcpy(&id, ids->data + ids->length, sizeof id);
    path_log_get(log, id, ret);
    return true;
}

void path_descent_free(struct path_descent *descent)
{
    buf_free(&descent->ids);
}
