#include "restic/tree_reader.h"

#include "base/str.h"
#include "codec/json_cursor.h"
#include "restic/blob_reader.h"

struct level {
    struct digest id;
    int64_t start;       // in the reader's text
    struct span current; // from the node that was read last
    struct span rest;
};

static struct level *level_of(const struct tree_reader *reader, size_t number)
{
    return (struct level *)reader->levels.data + number;
}

static int blame(const struct digest *tree, struct err *err)
{
    return err_set(err, -EBADMSG, "tree %.16s is malformed, or past a limit",
                   digest_hex(tree).text);
}

struct digest tree_reader_tree(const struct tree_reader *reader, size_t level)
{
    return level_of(reader, level)->id;
}

int tree_reader_enter(struct tree_reader *reader, const struct digest *tree, struct err *err)
{
    struct level level = {.id = *tree, .start = spool_size(&reader->text)};
    // A backup's own directories lie above those of a volume.
    if (reader->depth > TREE_DEEPEST + 2 || level.start > LARGEST_TREE_BLOB)
        return blame(tree, err);
    if (blob_load(reader->repository, BLOB_TREE, &level.id, &reader->text, err) < 0)
        return err_code(err);
    struct span cursor = spool_from(&reader->text, level.start);
    if (json_cursor_object(&cursor, "nodes", &reader->arena, NULL, &level.rest) < 0) {
        spool_truncate(&reader->text, level.start);
        return blame(&level.id, err);
    }
    buf_add(&reader->levels, &level, sizeof level);
    reader->depth++;
    return 0;
}

int tree_reader_next(struct tree_reader *reader, struct err *err)
{
    struct level *level = level_of(reader, reader->depth - 1);
    int r = json_cursor_next(&level->rest);
    if (r == 0)
        return 0;
    arena_free(&reader->arena);
    level->current = level->rest;
    return r < 0 || node_read(&level->rest, &reader->arena, &reader->node) < 0
               ? blame(&level->id, err)
               : 1;
}

int tree_reader_find(struct tree_reader *reader, const char *name, struct err *err)
{
    int r;
    while ((r = tree_reader_next(reader, err)) > 0)
        if (reader->node.name && str_eq(reader->node.name, name))
            return 0;
    return r < 0 ? r : err_set(err, -ENOENT, "the backup has no \"%.200s\" there", name);
}

void tree_reader_leave(struct tree_reader *reader)
{
    spool_truncate(&reader->text, level_of(reader, --reader->depth)->start);
    reader->levels.length -= sizeof(struct level);
    if (reader->depth == 0)
        return;
    struct span again = level_of(reader, reader->depth - 1)->current;
    arena_free(&reader->arena);
    node_read(&again, &reader->arena, &reader->node);
}

void tree_reader_free(struct tree_reader *reader)
{
    spool_free(&reader->text);
    buf_free(&reader->levels);
    arena_free(&reader->arena);
    reader->depth = 0;
}
