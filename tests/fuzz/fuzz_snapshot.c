// Each line is a snapshot file, which is listed or counted as damaged. A claim's name is a valid
// one, a restore chooses within its limits, and retention keeps other stores' backups and the
// newest.
#include "fuzz.h"

#include "backup/retention.h"
#include "backup/selection.h"
#include "kube/name.h"
#include "memory_target.h"

#define BACKUP(day, path, tags)                                                                    \
    "{'time':'2026-01-0" day "T03:04:05.6Z','tree':'@0','paths':['" path                           \
    "'],'tags':['orlop.store=a'," tags "]}\n"

const char *const fuzz_words[] = {"\"orlop.gone=2026-01-01T00:00:00Z\",",
                                  "\"orlop.members=3\",",
                                  "\"orlop.store=\",",
                                  "\"orlop.volume=\",",
                                  "9223372036854775807",
                                  "-",
                                  "../",
                                  "/",
                                  "\\u0000",
                                  "null",
                                  "1677",
                                  "2262",
                                  "9999",
                                  NULL};

void fuzz_seeds(struct arena *arena)
{
    fuzz_add_json_seed(
        BACKUP("1", "/ns/db", "'orlop.sequence=1','orlop.volume=v'")
            BACKUP("2", "/ns/db", "'orlop.sequence=2','orlop.volume=v','orlop.members=2'")
                BACKUP("2", "/ns/web", "'orlop.sequence=2','orlop.node=n','orlop.members=2'"));
    fuzz_add_json_seed(
        "{'time':'2026-01-02T03:04:05+01:00','tree':'@0','paths':['/srv/db','/etc'],'hostname':'a',"
        "'summary':{'total_bytes_processed':5,'total_files_processed':1}}");
}

static void check_selection(const struct catalog *catalog, const char *const *claims, int64_t at_ns)
{
    auto_buf struct buf out = {0};
    struct err err = {0};
    int r = backups_select(catalog, &(struct backup_query){.at_ns = at_ns, .claims = claims}, &out,
                           &err);
    CHECK(r == 0 ? out.length > 0 : fuzz_is_explained(r, &err));
    const struct chosen_backup *chosen = (struct chosen_backup *)out.data;
    for (size_t i = 0; r == 0 && i < out.length / sizeof *chosen; i++) {
        CHECK(chosen[i].backup->time_ns <= at_ns &&
              str_eq(chosen[i].backup->store, chosen->backup->store));
        CHECK(!*claims || strv_contains(claims, chosen[i].claim));
    }
}

bool fuzz_one(struct arena *arena, const char *bytes, size_t size)
{
    auto_repository struct repository repository = memory_repository();
    auto_buf struct buf line = {0};
    const struct sha256_hex tree = sha256_hex_of_text("");
    size_t files = 0;
    for (; files < 16 &&
           fuzz_take_part(&bytes, &size, '\n', (const char *[]){tree.text, NULL}, &line);
         files++)
        memory_put_sealed(&repository, FILE_SNAPSHOT, line.data, line.length);
    struct catalog catalog = {0};
    CHECK(catalog_read(&catalog, &repository, &(struct err){0}) == 0);
    size_t damaged = catalog.damaged.length / sizeof(struct digest);
    CHECK(catalog.items.length / sizeof(struct backup) + damaged == files);
    check_selection(&catalog, (const char *[]){NULL}, INT64_MAX);
    check_selection(&catalog, (const char *[]){"ns/db", NULL}, INT64_C(1767300000000000000));

    retention_apply(&catalog, &(struct backup_settings){.keep_last = 1, .keep_periods = {0, 1, 1}},
                    "a");
    CATALOG_FOREACH (backup, &catalog) {
        CHECK(json_parse_or_null(arena, json_text(arena, backup_describe(arena, backup))));
        char *name = arena_strdup(arena, backup->claim);
        CHECK(!name || (kube_is_label_name(strsep(&name, "/")) && kube_is_name(name)));
        bool has_successor = false;
        CATALOG_FOREACH (other, &catalog)
            has_successor |= str_eq(other->store, "a") && str_eq(other->volume, backup->volume) &&
                             other->sequence > backup->sequence && !other->is_forgotten;
        CHECK(!backup->is_forgotten ||
              (backup->claim && str_eq(backup->store, "a") && has_successor));
    }
    catalog_free(&catalog);
    return files && !damaged;
}
