#include "restic/index.h"

#include <limits.h>

#include "base/str.h"
#include "codec/json_cursor.h"
#include "restic/index_writer.h"
#include "restic/lock.h"
#include "restic/pack_header.h"

enum { NO_HOME = INT32_MAX };

static uint64_t key_of(const struct digest *pack)
{
    uint64_t key;
    memcpy(&key, pack, sizeof key);
    return key;
}

bool index_find_copy(struct repository *repository, enum blob_type type, const struct digest *id,
                     unsigned number, struct blob_copy *ret)
{
    *ret = (struct blob_copy){.type = (uint8_t)type, .number = (uint8_t)number};
    memcpy(ret->id, id, sizeof ret->id);
    return number <= UCHAR_MAX && disk_table_get(&repository->index.blobs, ret);
}

// Leaves in *ret the key for a further copy if there is no such entry; its number is 0 if the blob
// has too many.
bool index_find_entry(struct repository *repository, const struct digest *pack,
                      const struct pack_entry *entry, struct blob_copy *ret)
{
    for (unsigned number = 1; index_find_copy(repository, entry->type, &entry->id, number, ret);
         number++)
        if (ret->pack == key_of(pack) && ret->offset == entry->offset)
            return true;
    return false;
}

struct pack index_pack_of(struct repository *repository, const struct blob_copy *copy)
{
    struct pack pack = {0};
    memcpy(&pack.id, &copy->pack, sizeof copy->pack);
    return disk_table_get(&repository->index.packs, &pack) ? pack : (struct pack){0};
}

bool index_find_pack(struct repository *repository, const struct digest *id, struct pack *ret)
{
    *ret = (struct pack){.id = *id};
    return disk_table_get(&repository->index.packs, ret) && digest_equal(&ret->id, id);
}

void index_flag_pack(struct repository *repository, struct pack *pack, unsigned flags)
{
    pack->flags |= flags;
    repository->index.has_damaged_packs |= flags & PACK_IS_DAMAGED;
    disk_table_put(&repository->index.packs, pack);
}

bool index_has_blob(struct repository *repository, enum blob_type type, const struct digest *id)
{
    struct blob_copy copy;
    for (unsigned number = 1; index_find_copy(repository, type, id, number, &copy); number++)
        if (!repository->index.has_damaged_packs ||
            !(index_pack_of(repository, &copy).flags & PACK_IS_DAMAGED))
            return true;
    return false;
}

void index_note_written(struct repository *repository, enum blob_type type, const struct digest *id)
{
    struct blob_copy copy;
    for (unsigned number = 1; index_find_copy(repository, type, id, number, &copy);)
        number++;
    copy.pack = PACK_BEING_WRITTEN;
    if (copy.number)
        disk_table_put(&repository->index.blobs, &copy);
}

static bool read_number(const struct json *object, const char *key, uint32_t *ret)
{
    int64_t number = json_get_int(object, key, 0);
    *ret = (uint32_t)number;
    return number == *ret;
}

static int read_pack(struct span *packs, index_visit_fn *visit, void *context, struct err *err)
{
    auto_arena struct arena arena = {0};
    struct json *pack, *blob;
    struct span blobs;
    struct digest id;
    if (json_cursor_object(packs, "blobs", &arena, &pack, &blobs) < 0 ||
        !digest_parse(json_get_string(pack, "id"), &id))
        return -EBADMSG;
    int r;
    while ((r = json_cursor_next(&blobs)) > 0) {
        arena_free(&arena);
        if (json_cursor_object(&blobs, NULL, &arena, &blob, NULL) < 0)
            return -EBADMSG;
        const char *type = json_get_string(blob, "type");
        struct pack_entry entry = {.type = str_eq(type, "tree") ? BLOB_TREE : BLOB_DATA};
        if ((!str_eq(type, "tree") && !str_eq(type, "data")) ||
            !digest_parse(json_get_string(blob, "id"), &entry.id) ||
            !read_number(blob, "offset", &entry.offset) ||
            !read_number(blob, "length", &entry.length) ||
            !read_number(blob, "uncompressed_length", &entry.plain_length))
            return -EBADMSG;
        if (visit(context, &id, &entry, err) < 0)
            return err_code(err);
        err->code = 0;
    }
    return r;
}

size_t index_file_count(const struct repository *repository)
{
    return (size_t)spool_size(&repository->index.files) / sizeof(struct listed_file);
}

struct listed_file index_file(struct repository *repository, size_t number)
{
    struct listed_file file;
    struct span rest = spool_from(&repository->index.files, (int64_t)(number * sizeof file));
    span_take_record(&rest, &file, sizeof file);
    return file;
}

size_t index_damaged_file_count(const struct repository *repository)
{
    size_t count = 0;
    for (size_t i = 0; i < index_file_count(repository); i++)
        count += repository->index.flaws[i] & INDEX_IS_DAMAGED;
    return count;
}

int index_read_file(struct repository *repository, size_t number, index_visit_fn *visit,
                    void *context, struct err *err)
{
    const struct file_name name = {FILE_INDEX, index_file(repository, number).id};
    auto_arena struct arena arena = {0};
    auto_spool struct spool text = {0};
    if (lock_tend(repository, err) < 0 || repository_load(repository, &name, &text, err) < 0)
        return err_code(err);
    struct span cursor = spool_from(&text, 0), packs;
    err->code = 0;
    int r = json_cursor_object(&cursor, "packs", &arena, NULL, &packs);
    while (r == 0 && (r = json_cursor_next(&packs)) > 0)
        r = read_pack(&packs, visit, context, err);
    return r == -EBADMSG && !err->code ? repository_blame(&name, err) : r;
}

// The pack whose entries are coming in. It is stored when the next begins.
struct loading {
    struct repository *repository;
    uint32_t file_number;
    bool repairs;
    struct pack pack;
};

static void store_pack(struct loading *loading)
{
    if (loading->pack.size)
        index_flag_pack(loading->repository, &loading->pack, 0);
    loading->pack = (struct pack){0};
}

static int add_entry(void *context, const struct digest *id, const struct pack_entry *entry,
                     struct err *err)
{
    struct loading *loading = context;
    struct repository *repository = loading->repository;
    struct pack *pack = &loading->pack;
    if (!pack->size || !digest_equal(&pack->id, id)) {
        store_pack(loading);
        if (!index_find_pack(repository, id, pack) &&
            (pack->size || key_of(id) <= PACK_BEING_WRITTEN))
            return err_set(err, -ENOTUNIQ,
                           "the name of pack %s starts as another's does; make a new repository",
                           digest_hex(id).text);
        if (!pack->size)
            *pack = (struct pack){*id, PACK_OVERHEAD, .home = loading->file_number};
    }
    bool is_away = pack->home != loading->file_number;
    if (is_away && loading->file_number != NO_HOME)
        repository->index.flaws[loading->file_number] |= INDEX_IS_OUTDATED;
    struct blob_copy copy;
    if (index_find_entry(repository, id, entry, &copy))
        return 0;
    pack->size += entry->length + (int64_t)pack_header_entry_size(entry);
    pack->flags |= is_away ? PACK_IS_SPLIT : 0;
    copy.pack = key_of(id);
    copy.offset = entry->offset;
    copy.length = entry->length;
    copy.plain_length = entry->plain_length;
    if (copy.number)
        disk_table_put(&repository->index.blobs, &copy);
    return loading->repairs ? index_writer_add(repository, id, entry, err) : 0;
}

int index_adopt_pack(struct repository *repository, const struct digest *id, int64_t size,
                     bool repairs, struct err *err)
{
    struct loading loading = {repository, NO_HOME, repairs, {.size = 0}};
    auto_spool struct spool header = {0};
    struct pack known;
    if (index_find_pack(repository, id, &known))
        return 0;
    int r = lock_tend(repository, err);
    if (r == 0)
        r = pack_header_fetch(repository, id, size, &header, err);
    if (r < 0)
        return r == -ENOENT || r == -EBADMSG ? 0 : r;
    struct span rest = spool_from(&header, 0);
    struct pack_entry entry = {0};
    while (r == 0 && pack_header_next(&rest, &entry) > 0)
        r = add_entry(&loading, id, &entry, err);
    store_pack(&loading);
    return r;
}

int index_adopt_all(struct repository *repository, bool repairs, struct err *err)
{
    auto_spool struct spool packs = {0};
    int r = repository_list(repository, FILE_PACK, &packs, err);
    struct listed_file file;
    for (struct span rest = spool_from(&packs, 0);
         r == 0 && span_take_record(&rest, &file, sizeof file);)
        r = index_adopt_pack(repository, &file.id, file.size, repairs, err);
    return r;
}

int index_load(struct repository *repository, bool repairs, struct err *err)
{
    index_unload(repository);
    repository->index.blobs = DISK_TABLE_OF(struct blob_copy, offsetof(struct blob_copy, pack));
    repository->index.packs = DISK_TABLE_OF(struct pack, sizeof(uint64_t));
    int r = repository_list(repository, FILE_INDEX, &repository->index.files, err);
    repository->index.flaws = xzalloc(index_file_count(repository));
    for (size_t number = 0; r == 0 && number < index_file_count(repository); number++) {
        struct loading loading = {repository, (uint32_t)number, false, {.size = 0}};
        r = index_read_file(repository, number, add_entry, &loading, err);
        store_pack(&loading);
        if (r == -EBADMSG) {
            repository->index.flaws[number] |= INDEX_IS_DAMAGED;
            r = 0;
        }
    }
    return r == 0 && index_damaged_file_count(repository)
               ? index_adopt_all(repository, repairs, err)
               : r;
}

int64_t index_compare_packs(struct repository *repository, struct span listed)
{
    struct listed_file file;
    struct pack pack;
    int64_t count = 0;
    while (span_take_record(&listed, &file, sizeof file)) {
        if (!index_find_pack(repository, &file.id, &pack))
            continue;
        count += file.size != pack.size;
        index_flag_pack(repository, &pack,
                        PACK_IS_LISTED | (file.size != pack.size ? PACK_IS_DAMAGED : 0));
    }
    for (uint64_t cursor = 0; disk_table_next(&repository->index.packs, &cursor, &pack);) {
        if (pack.flags & PACK_IS_LISTED)
            continue;
        count++;
        index_flag_pack(repository, &pack, PACK_IS_DAMAGED | PACK_IS_MISSING);
    }
    return count;
}

void index_unload(struct repository *repository)
{
    disk_table_free(&repository->index.blobs);
    disk_table_free(&repository->index.packs);
    spool_free(&repository->index.files);
    free(repository->index.flaws);
    repository->index.flaws = NULL;
    repository->index.has_damaged_packs = false;
}
