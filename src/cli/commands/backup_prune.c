// orlop backup prune
#include <stdio.h>

#include "backup/maintenance.h"
#include "base/map.h"
#include "base/str.h"
#include "cli/backup_options.h"
#include "cli/confirm.h"
#include "cli/progress.h"

static void show(const struct json *result, struct arena *arena)
{
    if (json_get_bool(result, "appendOnly")) {
        puts("The target allows no deletions, so nothing was changed.");
        return;
    }
    printf("Backups forgotten: %zu. Freed %s.\n", json_member(result, "forgotten")->length,
           str_or(backup_size_at(arena, result, "freedBytes"), "nothing"));
}

// Turns the names into ids, so that what goes is what the person has agreed to.
static int resolve_names(struct session *session, const char *const *names, struct json *ids,
                         struct err *err)
{
    struct arena *arena = &session->arena;
    const struct buf *damaged = &session->catalog.damaged;
    if (*names && catalog_read(&session->catalog, &session->repository, err) < 0)
        return err_code(err);
    for (; *names; names++) {
        size_t before = ids->length;
        CATALOG_FOREACH (backup, &session->catalog)
            if (maintenance_selects(backup, *names, session->store_id)) {
                backup->is_forgotten = true;
                json_append(ids, json_build(arena, "%s", digest_hex(&backup->id).text));
            }
        for (size_t at = 0; at < damaged->length; at += sizeof(struct digest))
            if (backup_id_matches((const struct digest *)(damaged->data + at), *names))
                json_append(ids, json_build(arena, "%s", *names));
        if (ids->length == before)
            return err_set(err, -ENOENT,
                           "--forget %.300s: no backup or store has that id, and this store has no "
                           "backup of such a claim; see `orlop backup list`",
                           *names);
    }
    return 0;
}

// Names each claim that loses backups, and says whether it keeps any.
static const char *describe_losses(struct session *session)
{
    auto_buf struct buf text = {0};
    struct map kept = {0}, listed = {0};
    CATALOG_FOREACH (backup, &session->catalog)
        if (!backup->is_forgotten)
            map_put(&kept, backup->path, backup);
    CATALOG_FOREACH (backup, &session->catalog)
        if (backup->is_forgotten && !map_put(&listed, backup->path, backup))
            buf_printf(&text, "%s%s%s%s", text.length ? ", " : " They are of ",
                       backup->claim ? backup->claim : "another program's files",
                       str_eq(backup->store, session->store_id) ? " in this box's own store" : "",
                       map_get(&kept, backup->path) ? "" : " (NO BACKUP WILL BE LEFT)");
    map_free(&kept);
    map_free(&listed);
    return str_join(&session->arena, buf_text(&text), text.length ? "." : "", NULL);
}

static enum exit_status run(const struct invocation *invocation)
{
    auto_session struct session session = {0};
    enum exit_status status = backup_prepare(invocation, false, &session);
    if (status != EXIT_DONE)
        return status;
    struct arena *arena = &session.arena;
    struct json *ids = json_new(arena, JSON_ARRAY), *result = json_new(arena, JSON_OBJECT);
    struct err err;
    int r = session_begin(&session, SESSION_WRITES, &err);
    if (r >= 0)
        r = resolve_names(&session, flag_values(invocation, "forget"), ids, &err);
    progress_clear();
    if (r == 0 && ids->length &&
        (status = confirm(invocation, "This erases %zu of the backups in %s for good.%s",
                          ids->length, session.settings.repository, describe_losses(&session))) !=
            EXIT_DONE)
        return status;
    if (r == 0)
        r = maintenance_prune(&session, json_get_strings(arena, ids, ""), result, &err);
    if (r == 0 && ids->length && json_get_bool(result, "appendOnly"))
        r = err_set(&err, -EACCES,
                    "the backups stay; forget them with restic where deleting is allowed");
    return backup_conclude(invocation, &session, r, &err,
                           r < 0 && !json_first(json_member(result, "forgotten")) ? NULL : result,
                           show);
}

const struct command backup_prune_command = {
    .name = "backup prune",
    .summary = "remove old backups, and the data that only they need",
    .description =
        "Forgets this store's backups that the retention no longer keeps, and deletes the data\n"
        "that no backup needs. It may be interrupted at any point.",
    .flags =
        (const struct flag[]){
            {"forget", 0, "NAME", "also a backup's id, a store's, or NAMESPACE/CLAIM; repeatable"},
            CONFIRM_FLAG,
            REPOSITORY_FLAGS,
            {0}},
    .run = run,
};
