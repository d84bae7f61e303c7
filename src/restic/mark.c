#include "restic/mark.h"

#include "restic/blob_reader.h"
#include "restic/lock.h"
#include "restic/pack_header.h"
#include "restic/tree_reader.h"

// Returns the number of copies. *ret is the one that is used; its flags are 0 if none is.
static unsigned find_used(struct repository *repository, enum blob_type type,
                          const struct digest *id, struct blob_copy *ret)
{
    unsigned number = 1;
    while (index_find_copy(repository, type, id, number, ret) && !(ret->flags & BLOB_IS_USED))
        number++;
    return number - 1;
}

// The other copies will be deleted, so the one that is chosen among several must be known to be
// good.
static int choose_copy(struct repository *repository, enum blob_type type, const struct digest *id,
                       unsigned count, struct blob_copy *ret, struct err *err)
{
    auto_spool struct spool plain = {0};
    int r = count ? -EBADMSG : blob_load(repository, type, id, &plain, err);
    for (unsigned turn = 0; r == -EBADMSG && turn < 2 * count; turn++) {
        index_find_copy(repository, type, id, turn % count + 1, ret);
        bool is_damaged = repository->index.has_damaged_packs &&
                          (index_pack_of(repository, ret).flags & PACK_IS_DAMAGED);
        if (is_damaged == (turn >= count))
            r = count == 1 && !is_damaged ? 0 : blob_load_copy(repository, id, ret, &plain, err);
    }
    return r;
}

// 1 if it was not used before.
static int use_blob(struct repository *repository, enum blob_type type, const struct digest *id,
                    struct err *err)
{
    struct blob_copy copy;
    unsigned count = find_used(repository, type, id, &copy);
    if (copy.flags & BLOB_IS_BROKEN)
        return err_set(err, -EBADMSG, "it shares a directory with a damaged backup");
    if (copy.flags & BLOB_IS_USED)
        return 0;
    if (choose_copy(repository, type, id, count, &copy, err) < 0)
        return err_code(err);
    copy.flags |= BLOB_IS_USED;
    disk_table_put(&repository->index.blobs, &copy);
    struct pack pack = index_pack_of(repository, &copy);
    const struct pack_entry entry = {.plain_length = copy.plain_length};
    pack.used_bytes += copy.length + (int64_t)pack_header_entry_size(&entry);
    if (pack.size)
        index_flag_pack(repository, &pack, 0);
    return 1;
}

// A tree that has been used before is not entered again, so it has to remember that it is not
// whole.
static void flag_broken(struct repository *repository, const struct digest *tree)
{
    struct blob_copy copy;
    find_used(repository, BLOB_TREE, tree, &copy);
    copy.flags |= BLOB_IS_BROKEN;
    if (copy.flags & BLOB_IS_USED)
        disk_table_put(&repository->index.blobs, &copy);
}

static int use_tree(struct tree_reader *reader, struct digest tree, struct err *err)
{
    int r = use_blob(reader->repository, BLOB_TREE, &tree, err);
    if (r > 0 && (r = tree_reader_enter(reader, &tree, err)) == -EBADMSG)
        flag_broken(reader->repository, &tree);
    return r;
}

static int use_node(struct tree_reader *reader, struct err *err)
{
    struct digest id;
    int r;
    while ((r = node_next_blob(&reader->node.content, &id)) > 0)
        if (use_blob(reader->repository, BLOB_DATA, &id, err) < 0)
            return err_code(err);
    if (r < 0)
        return err_set(err, r, "a file's list of blobs is malformed");
    return reader->node.has_subtree ? use_tree(reader, reader->node.subtree, err) : 0;
}

int mark_tree(struct repository *repository, const struct digest *tree, struct err *err)
{
    auto_tree_reader struct tree_reader reader = {.repository = repository};
    int r = use_tree(&reader, *tree, err);
    while (r == 0 && reader.depth) {
        if ((r = lock_tend(repository, err)) < 0 || (r = tree_reader_next(&reader, err)) < 0)
            break;
        if (r == 0)
            tree_reader_leave(&reader);
        else
            r = use_node(&reader, err);
    }
    for (size_t level = 0; r == -EBADMSG && level < reader.depth; level++) {
        const struct digest above = tree_reader_tree(&reader, level);
        flag_broken(repository, &above);
    }
    return r;
}
