// What a backup is of goes into tags, since restic drops unknown members when it rewrites a
// snapshot.
#include "backup/catalog.h"

#include <inttypes.h>

#include "base/str.h"
#include "base/version.h"
#include "codec/times.h"
#include "kube/name.h"
#include "restic/lock.h"

#define TAG_PREFIX "orlop."

enum { MOST_BACKUPS = 200 * 1000, LONGEST_TEXT = 512, SHORTEST_ID = 8 };

static const char *tag_of(const struct json *snapshot, const char *key)
{
    const char *value = NULL;
    JSON_FOREACH (tag, json_member(snapshot, "tags"))
        value = value ? value : str_after(str_after(json_string(tag), TAG_PREFIX), key);
    return value;
}

static const char *keep(struct catalog *catalog, const char *text)
{
    return arena_strndup(&catalog->arena, str_or(text, ""), text ? strnlen(text, LONGEST_TEXT) : 0);
}

static bool is_claim_path(const char *path)
{
    auto_free char *copy = xstrdup(str_or(str_after(path, "/"), ""));
    char *name = copy;
    return kube_is_label_name(strsep(&name, "/")) && name && kube_is_name(name);
}

static bool read_backup(struct catalog *catalog, const struct json *snapshot, struct backup *backup)
{
    const char *store = tag_of(snapshot, "store=");
    backup->path = keep(catalog, json_string(json_first(json_member(snapshot, "paths"))));
    backup->used_bytes = json_get_int(snapshot, "summary.total_bytes_processed", -1);
    backup->inodes = json_get_int(snapshot, "summary.total_files_processed", 0);
    backup->sequence = strtoll(str_or(tag_of(snapshot, "sequence="), "0"), NULL, 10);
    time_parse(json_get_string(snapshot, "time"), &backup->time_ns);
    if (store && backup->sequence > 0 && backup->sequence < INT64_MAX / 2 &&
        is_claim_path(backup->path)) {
        backup->claim = backup->path + 1;
        backup->volume = keep(catalog, tag_of(snapshot, "volume="));
        backup->node = keep(catalog, tag_of(snapshot, "node="));
        backup->consistency = keep(catalog, tag_of(snapshot, "consistency="));
        backup->members = strtoll(str_or(tag_of(snapshot, "members="), "1"), NULL, 10);
        time_parse(tag_of(snapshot, "gone="), &backup->gone_ns);
    } else {
        backup->sequence = 0;
        store = json_get_string(snapshot, "hostname");
    }
    backup->store = keep(catalog, str_or(store, "unknown"));
    return digest_parse(json_get_string(snapshot, "tree"), &backup->tree);
}

static int descending(int64_t a, int64_t b)
{
    return (a < b) - (a > b);
}

static int compare_backups(const void *first, const void *second)
{
    const struct backup *a = first, *b = second;
    int order = strcmp(a->store, b->store);
    order = order ? order : descending(a->sequence, b->sequence);
    order = order || a->claim ? order : descending(a->time_ns, b->time_ns);
    order = order ? order : strcmp(a->path, b->path);
    return order ? order : descending(a->gone_ns != 0, b->gone_ns != 0);
}

static void put_in_order(struct catalog *catalog)
{
    struct backup *all = (struct backup *)buf_reserve(&catalog->items, 0);
    size_t count = catalog->items.length / sizeof *all;
    all -= count;
    qsort(all, count, sizeof *all, compare_backups);
    for (size_t first = 0, end; first < count; first = end) {
        int64_t members = 1;
        for (end = first + 1; end < count && all[end].sequence == all[first].sequence &&
                              str_eq(all[end].store, all[first].store);
             end++)
            members += !str_eq(all[end].path, all[end - 1].path);
        for (size_t i = first; i < end; i++)
            all[i].lacks_members = members < all[i].members;
    }
}

int catalog_read(struct catalog *catalog, struct repository *repository, struct err *err)
{
    auto_spool struct spool files = {0};
    struct listed_file file;
    catalog_free(catalog);
    if (repository_list(repository, FILE_SNAPSHOT, &files, err) < 0)
        return err_code(err);
    if (spool_size(&files) > MOST_BACKUPS * (int64_t)sizeof file)
        return err_set(
            err, -EFBIG,
            "the repository has more than the limit of %d backups; forget some with restic",
            MOST_BACKUPS);
    for (struct span rest = spool_from(&files, 0); span_take_record(&rest, &file, sizeof file);) {
        auto_arena struct arena scratch = {0};
        struct backup backup = {.id = file.id};
        struct json *snapshot = NULL;
        int r = lock_tend(repository, err);
        if (r == 0)
            r = repository_load_json(repository, &(struct file_name){FILE_SNAPSHOT, file.id},
                                     &scratch, &snapshot, err);
        if (r == 0 && read_backup(catalog, snapshot, &backup))
            buf_add(&catalog->items, &backup, sizeof backup);
        else if (r == 0 || r == -EBADMSG || r == -ENOENT)
            buf_add(&catalog->damaged, &file.id, sizeof file.id);
        else
            return r;
    }
    put_in_order(catalog);
    return 0;
}

int catalog_add(struct catalog *catalog, struct repository *repository, struct backup *backup,
                struct err *err)
{
    auto_arena struct arena scratch = {0};
    struct arena *arena = &scratch;
    const struct time_text time = time_format_micro(backup->time_ns);
    struct json *snapshot = json_build(
        arena,
        "{time: %s, tree: %s, paths: [%s], hostname: %s, username: orlop, program_version: %s, "
        "tags: [%s, %s, %s, %s, %s, %s, %s], summary: {backup_start: %s, backup_end: %s, "
        "total_files_processed: %ld, total_bytes_processed: %ld}}",
        time.text, digest_hex(&backup->tree).text, str_join(arena, "/", backup->claim, NULL),
        backup->store, "orlop " ORLOP_VERSION,
        str_join(arena, TAG_PREFIX "store=", backup->store, NULL),
        str_join(arena, TAG_PREFIX "node=", backup->node, NULL),
        str_join(arena, TAG_PREFIX "volume=", backup->volume, NULL),
        arena_printf(arena, TAG_PREFIX "sequence=%" PRId64, backup->sequence),
        str_join(arena, TAG_PREFIX "consistency=", backup->consistency, NULL),
        backup->members > 1 ? arena_printf(arena, TAG_PREFIX "members=%" PRId64, backup->members)
                            : NULL,
        backup->gone_ns
            ? str_join(arena, TAG_PREFIX "gone=", time_format_micro(backup->gone_ns).text, NULL)
            : NULL,
        time.text, time.text, backup->inodes, backup->used_bytes);
    if (repository_save_json(repository, FILE_SNAPSHOT, snapshot, &backup->id, err) < 0)
        return err_code(err);
    struct backup stored = {.id = backup->id};
    read_backup(catalog, snapshot, &stored);
    buf_add(&catalog->items, &stored, sizeof stored);
    put_in_order(catalog);
    return 0;
}

void catalog_free(struct catalog *catalog)
{
    arena_free(&catalog->arena);
    buf_free(&catalog->items);
    buf_free(&catalog->damaged);
}

struct json *backup_describe(struct arena *arena, const struct backup *backup)
{
    return json_build(
        arena,
        "{id: %s, time: %s, store: %s, node: %s, claim: %s, path: %s, volume: %s, "
        "usedBytes: %p, consistency: %s, groupSize: %p, incomplete: %d, goneAt: %s}",
        digest_hex(&backup->id).text, time_format(backup->time_ns).text, backup->store,
        backup->node, backup->claim, backup->path, backup->volume,
        backup->used_bytes < 0 ? NULL : json_build(arena, "%ld", backup->used_bytes),
        backup->consistency, backup->members > 1 ? json_build(arena, "%ld", backup->members) : NULL,
        backup->lacks_members, backup->gone_ns ? time_format(backup->gone_ns).text : NULL);
}

bool backup_id_matches(const struct digest *id, const char *text)
{
    return strlen(text) >= SHORTEST_ID && str_after(digest_hex(id).text, text);
}
