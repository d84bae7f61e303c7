#include "volume/roster.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/log.h"
#include "base/str.h"
#include "base/waiters.h"
#include "store/ids.h"
#include "store/roster_files.h"
#include "store/trash.h"
#include "volume/ops/arrivals.h"
#include "volume/state.h"

static void index_document(struct roster *roster)
{
    JSON_FOREACH (volume, json_member(roster->document, "volumes")) {
        const char *id = json_get_string(volume, "id"), *claim = json_get_string(volume, "claim");
        if (id)
            map_put(&roster->ids[ITEM_VOLUME], id, roster);
        if (id && claim)
            map_put(&roster->claims, claim, (void *)id);
    }
    static const char *const keys[] = {"snapshots", "groups"};
    for (size_t i = 0; i < ARRAY_LEN(keys); i++)
        JSON_FOREACH (id, json_member(roster->document, keys[i]))
            if (json_string(id))
                map_put(&roster->ids[ITEM_SNAPSHOT], id->text, roster);
}

void roster_free(struct roster *roster)
{
    for (int kind = 0; kind < ITEM_KINDS; kind++) {
        map_free(&roster->ids[kind]);
        roster->ids[kind] = (struct map){0};
    }
    map_free(&roster->claims);
    roster->claims = (struct map){0};
    roster->document = NULL;
    roster->mount_point = NULL;
    arena_free(&roster->arena);
}

size_t roster_count(const struct roster *roster, enum item_kind kind)
{
    const struct json *items = json_member(roster->document, store_directory_name(kind));
    return json_is(items, JSON_ARRAY) ? items->length : 0;
}

const char **roster_claims(const struct roster *roster, struct arena *arena)
{
    size_t most = roster_count(roster, ITEM_VOLUME);
    const char **keys = arena_alloc(arena, (most + 1) * sizeof *keys), **end = keys;
    JSON_FOREACH (volume, most ? json_member(roster->document, "volumes") : NULL)
        if (json_get_string(volume, "claim"))
            *end++ = json_get_string(volume, "claim");
    return keys;
}

size_t roster_count_in_group(const struct roster *roster, const char *group_key)
{
    size_t count = 0;
    JSON_FOREACH (volume, json_member(roster->document, "volumes"))
        count += str_eq(json_get_string(volume, "group"), group_key);
    return count;
}

bool roster_is_empty(const struct roster *roster)
{
    return roster->document && !roster_count(roster, ITEM_VOLUME) &&
           !roster_count(roster, ITEM_SNAPSHOT);
}

static int check_shape(const struct json *document, struct err *err)
{
    if (store_id_is_valid(json_get_string(document, "id")) &&
        json_is(json_member(document, "volumes"), JSON_ARRAY) &&
        json_is(json_member(document, "snapshots"), JSON_ARRAY))
        return 0;
    return err_set(err, -EUCLEAN, "their list is damaged");
}

void roster_load(struct pool *pool)
{
    struct roster *roster = &pool->roster;
    struct err err;
    roster->is_known = true;
    if (roster_file_read(pool->volumes->pools->store.root_fd, pool->settings.name, &roster->arena,
                         &roster->document, &err) < 0 ||
        check_shape(roster->document, &err) < 0) {
        log_warn("the items of pool %s are not known until it is present: %s", pool->settings.name,
                 err.msg);
        roster->document = NULL;
    }
    auto_arena struct arena arena = {0};
    roster->saved_hash = roster->document ? str_hash(json_text(&arena, roster->document)) : 1;
    snprintf(roster->id, sizeof roster->id, "%s",
             str_or(json_get_string(roster->document, "id"), ""));
    roster->returned_ms = json_get_int(roster->document, "returnedMs", -1);
    if (str_eq(json_get_string(roster->document, "path"), pool->settings.path))
        roster->mount_point = json_get_string(roster->document, "mountPoint");
    index_document(roster);
}

static void add_record(struct arena *arena, struct json *document, const struct record *record)
{
    struct json *list = json_member(document, store_directory_name(record->kind));
    if (record->kind == ITEM_SNAPSHOT) {
        json_append(list, json_build(arena, "%s", record->id));
        if (record->group_id)
            json_append(json_member(document, "groups"), json_build(arena, "%s", record->group_id));
        return;
    }
    const struct record_owner *owner = &record->owner;
    bool has_claim = !record->released && !str_empty(owner->namespace) && !str_empty(owner->name);
    auto_arena struct arena scratch = {0};
    const char *group =
        has_claim ? json_get_string(json_parse_or_null(&scratch, record->description), "group")
                  : NULL;
    json_append(
        list,
        json_build(arena, "{id: %s, claim: %s, group: %s}", record->id,
                   has_claim ? str_join(arena, owner->namespace, "/", owner->name, NULL) : NULL,
                   group ? str_join(arena, owner->namespace, "/", group, NULL) : NULL));
}

// From a line such as "volumes/ID: cause".
static void add_damaged(struct arena *arena, struct json *document, const char *line)
{
    for (int kind = 0; kind < ITEM_KINDS; kind++) {
        const char *id = str_after(line, str_join(arena, store_directory_name(kind), "/", NULL));
        if (id)
            add_record(
                arena, document,
                &(struct record){.kind = kind, .id = arena_strndup(arena, id, strcspn(id, ":"))});
    }
}

static bool is_in_pool(const void *context, const struct record *record)
{
    const struct pool *pool = context;
    return item_find(pool->volumes, record->kind, record->id)->pool == pool;
}

static struct json *describe(const struct pool *pool, struct arena *arena)
{
    struct json *document =
        json_build(arena,
                   "{id: %s, path: %s, mountPoint: %s, file: %d, returnedMs: %ld, volumes: [], "
                   "snapshots: [], groups: []}",
                   pool->roster.id, pool->settings.path, pool->roster.mount_point,
                   pool->settings.file_bytes > 0, pool->roster.returned_ms);
    for (int kind = 0; kind < ITEM_KINDS; kind++)
        for (const struct record **each =
                 volumes_select(pool->volumes, kind, is_in_pool, pool, arena);
             *each; each++)
            add_record(arena, document, *each);
    for (const char **line = pool->damaged; line && *line; line++)
        add_damaged(arena, document, *line);
    LIST_FOREACH (struct arrival, arrival, &pool->volumes->arrivals)
        if (arrival->pool == pool)
            add_record(arena, document, arrival->record);
    return document;
}

void roster_note_arrival(struct pool *pool, const char *mount_point)
{
    struct roster *roster = &pool->roster;
    roster_free(roster);
    roster->mount_point = arena_strdup(&roster->arena, mount_point);
    int64_t now_ms = kept_running_ms(pool->volumes);
    // A name that is new may be that of a pool that has been away.
    roster->returned_ms =
        !roster->is_known || roster->returned_ms < 0 ? now_ms : MIN(roster->returned_ms, now_ms);
    roster->is_known = roster->is_outdated = true;
    snprintf(roster->id, sizeof roster->id, "%s", pool->store.id);
}

void roster_note_absence(struct pool *pool)
{
    struct roster *roster = &pool->roster;
    roster->returned_ms = -1;
    if (roster->document)
        json_set(roster->document, "returnedMs",
                 json_build(&roster->arena, "%ld", roster->returned_ms));
    roster->is_outdated |= roster->document || pool->disk;
}

void roster_note_departure(struct pool *pool)
{
    pool->roster.document = describe(pool, &pool->roster.arena);
    index_document(&pool->roster);
}

void roster_forget(struct pool *pool)
{
    struct roster *roster = &pool->roster;
    roster_free(roster);
    roster->is_known = false;
    roster->is_outdated = true;
    *roster->id = '\0';
}

static void save_run(struct job *job)
{
    struct pool *pool = CONTAINER_OF(job, struct pool, roster.job);
    struct roster *roster = &pool->roster;
    const struct store *store = &pool->volumes->pools->store;
    const char *name = pool->settings.name;
    int r = roster_file_write(store->root_fd, name, roster->job_text, &roster->job_failure);
    // Moving a volume away is a way out of a full disk, and needs this file.
    if (reserve_file_give_up(store, r))
        r = roster_file_write(store->root_fd, name, roster->job_text, &roster->job_failure);
    if (r == 0)
        roster->job_failure.code = 0;
}

static void save_done(struct job *job)
{
    struct pool *pool = CONTAINER_OF(job, struct pool, roster.job);
    struct roster *roster = &pool->roster;
    roster->failure = roster->job_failure;
    roster->saved_hash = roster->failure.code ? 1
                         : roster->job_text   ? str_hash(roster->job_text)
                                              : 0;
    free(roster->job_text);
    waiters_answer(&roster->waiters);
    roster->is_saving = false;
    if (roster->is_outdated || roster->next_waiters.first)
        roster_save(pool, NULL, NULL);
}

// NULL if there is to be no file.
static const char *text_of(const struct pool *pool, struct arena *arena)
{
    if (!pool->roster.is_known)
        return NULL;
    return json_text(arena, pool->disk ? describe(pool, arena) : pool->roster.document);
}

void roster_save(struct pool *pool, void (*done)(void *context), void *context)
{
    struct roster *roster = &pool->roster;
    if (done)
        waiters_add(&roster->next_waiters, done, context);
    if (roster->is_saving)
        return;
    auto_arena struct arena arena = {0};
    bool may_differ = (roster->is_outdated || roster->failure.code) && !pool_is_default(pool);
    const char *text = may_differ ? text_of(pool, &arena) : NULL;
    roster->is_outdated = false;
    if (!may_differ || roster->saved_hash == (text ? str_hash(text) : 0)) {
        waiters_answer(&roster->next_waiters);
        return;
    }
    roster->is_saving = true;
    roster->waiters = roster->next_waiters;
    roster->next_waiters = (struct list){0};
    roster->job_text = text ? xstrdup(text) : NULL;
    roster->job = (struct job){.run = save_run, .done = save_done};
    jobs_submit(pool->volumes->jobs, JOB_SHORT, &roster->job);
}
