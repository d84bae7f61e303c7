// orlop backup restore
#include <limits.h>
#include <stdio.h>

#include "backup/selection.h"
#include "base/clock.h"
#include "base/str.h"
#include "cli/backup_options.h"
#include "cli/claim_restore.h"
#include "cli/confirm.h"
#include "cli/file_restore.h"
#include "cli/progress.h"
#include "cli/table.h"
#include "codec/times.h"
#include "restic/lock.h"
#include "restic/target/pace.h"

#define WITHOUT_POOL ". To restore it into another pool, give --class"
#define AFTER_DAMAGE                                                                               \
    "; try an earlier backup with --at, and run `orlop backup check --read 100%`, so that new "    \
    "backups avoid the damage"

struct restore {
    const struct invocation *invocation;
    struct session *session;
    struct claim_restore *claims;
    size_t count;
};

// A date stands for its end, and a duration for so long ago.
static int parse_time(const char *text, int64_t *ret_ns, struct err *err)
{
    auto_free char *end_of_day = xprintf("%sT23:59:59Z", str_or(text, ""));
    int64_t ago_ms;
    *ret_ns = INT64_MAX;
    if (!text)
        return 0;
    if (duration_parse(text, &ago_ms) && ago_ms < INT64_MAX / NS_PER_MS) {
        *ret_ns = clock_wall_ns() - ago_ms * NS_PER_MS;
        return 0;
    }
    if (!time_parse(text, ret_ns) && !time_parse(end_of_day, ret_ns))
        return err_set(err, -EINVAL,
                       "--at: \"%.80s\" is none of 2026-03-01, 2026-03-01T14:00:00Z and 36h", text);
    // The list shows whole seconds.
    if (!strchr(text, '.') && *ret_ns < INT64_MAX - NS_PER_SECOND)
        *ret_ns += NS_PER_SECOND - 1;
    return 0;
}

static int read_query(const struct invocation *invocation, struct arena *arena,
                      struct backup_query *ret, struct err *err)
{
    *ret = (struct backup_query){.from = flag_value(invocation, "from"),
                                 .id = flag_value(invocation, "id"),
                                 .now_ns = clock_wall_ns(),
                                 .claims = command_operands(invocation),
                                 .namespace = flag_value(invocation, "namespace")};
    const char *to = flag_value(invocation, "to"), *other_name = flag_value(invocation, "claim");
    size_t claims = strv_length(ret->claims);
    bool is_many = ret->namespace || flag_value(invocation, "all");
    if ((claims > 0 || ret->id) + (ret->namespace != NULL) +
            (flag_value(invocation, "all") != NULL) !=
        1)
        return err_set(err, -EINVAL, "give claims, --namespace, --all or --id");
    if ((is_many || claims > 1) && (to || other_name || ret->id || flag_value(invocation, "size")))
        return err_set(err, -EINVAL, "--claim, --id, --size and --to are for one claim");
    if (to ? other_name != NULL : flag_value(invocation, "path") != NULL)
        return err_set(err, -EINVAL, "--path needs --to DIRECTORY, and that makes no claim");
    if (to && flag_value(invocation, "dry-run"))
        return err_set(err, -EINVAL, "--dry-run is for claims; --to replaces nothing");
    if (ret->id && flag_value(invocation, "at"))
        return err_set(err, -EINVAL, "give either --id or --at");
    for (size_t i = 0; i < claims + (other_name != NULL); i++)
        if (import_request_parse_claim(arena, i < claims ? ret->claims[i] : other_name,
                                       &(struct record_owner){0}, err) < 0)
            return err_code(err);
    return parse_time(flag_value(invocation, "at"), &ret->at_ns, err);
}

static const char *deleted_volume_of(const struct claim_restore *claim)
{
    const char *newest = NULL;
    JSON_FOREACH (deleted, json_member(claim->session->plan, "deleted"))
        if (str_eq(json_get_string(deleted, "claim"), claim->key))
            newest = json_get_string(deleted, "volume");
    return newest;
}

// What a person should know about a claim that has not failed; may be NULL.
static const char *remark_on(const struct claim_restore *claim, struct arena *arena)
{
    const char *deleted = deleted_volume_of(claim);
    if (claim->action == RESTORE_GONE)
        return "it had been deleted on its node; name it to restore it";
    if (claim->action == RESTORE_DONE)
        return "it was restored earlier, and is not compared; delete it to restore it again";
    if (claim->passed_over)
        return arena_printf(arena, "the newer backup %.8s lacks part of its group; --id takes it",
                            digest_hex(&claim->passed_over->id).text);
    if (claim->backup->lacks_members)
        return "the backup of its group is incomplete";
    if (json_get_bool(claim->description, "claim.annotationsOmitted"))
        return "some annotations were too large to keep; apply its manifest again";
    return deleted ? str_join(arena, "its deleted volume may be newer; `orlop volume undelete ",
                              deleted, "` brings that back", NULL)
                   : NULL;
}

static struct json *describe(const struct claim_restore *claim, bool is_plan, struct arena *arena)
{
    static const char results[][2][16] = {[RESTORE_CREATE] = {"Restored", "WouldCreate"},
                                          [RESTORE_FILL] = {"Restored", "WouldFill"},
                                          [RESTORE_DONE] = {"Unchanged", "Unchanged"},
                                          [RESTORE_GONE] = {"Skipped", "Skipped"},
                                          [RESTORE_FAILED] = {"Failed", "Failed"}};
    const struct record *volume = &claim->binding.volume;
    const char *message = claim->message ? claim->message : remark_on(claim, arena);
    bool is_work = is_plan && claim->action <= RESTORE_FILL;
    return json_build(
        arena,
        "{claim: %s, result: %s, backup: %p, class: %s, volume: %s, makesNamespace: %p, "
        "makesClass: %p, message: %s}",
        claim->key, results[claim->action][is_plan], backup_describe(arena, claim->backup),
        volume->owner.class_name, volume->id,
        is_work ? json_build(arena, "%d", claim->makes_namespace) : NULL,
        is_work ? json_build(arena, "%d", claim->makes_class) : NULL, message);
}

static struct json *describe_all(const struct restore *restore, bool is_plan)
{
    struct arena *arena = &restore->session->arena;
    struct json *result = json_build(arena, "{items: []}");
    for (size_t i = 0; i < restore->count; i++)
        json_append(json_member(result, "items"), describe(&restore->claims[i], is_plan, arena));
    return result;
}

static void show(const struct json *result, struct arena *arena)
{
    struct table table = {.arena = arena};
    if (json_member(result, "path")) {
        table_add(&table, "Restored", json_get_string(result, "path"), "from the backup of",
                  json_get_string(result, "backup.time"));
        table_print(&table);
        return;
    }
    table_add(&table, "CLAIM", "RESULT", "BACKUP", "TIME", "SIZE", "CLASS", "MESSAGE");
    JSON_FOREACH (item, json_member(result, "items")) {
        bool makes_namespace = json_get_bool(item, "makesNamespace");
        const char *class_name = json_get_string(item, "class");
        table_add(&table,
                  str_join(arena, json_get_string(item, "claim"),
                           makes_namespace ? " (new namespace)" : NULL, NULL),
                  json_get_string(item, "result"), backup_short_id(arena, item, "backup.id"),
                  json_get_string(item, "backup.time"),
                  backup_size_at(arena, item, "backup.usedBytes"),
                  json_get_bool(item, "makesClass") ? str_join(arena, class_name, " (new)", NULL)
                                                    : class_name,
                  str_or(json_get_string(item, "message"),
                         str_eq(json_get_string(item, "backup.consistency"), CONSISTENCY_NONE)
                             ? "its files may be from different moments"
                             : NULL));
    }
    table_print(&table);
}

// Takes the step for each claim that still has work. One claim's failure does not stop the others,
// unless the command is ending.
static void for_each_claim(struct restore *restore,
                           int (*step)(struct claim_restore *, struct err *))
{
    for (struct claim_restore *claim = restore->claims; claim < restore->claims + restore->count;
         claim++) {
        struct err err;
        if (claim->action > RESTORE_FILL || (pace_check(&err) == 0 && step(claim, &err) == 0))
            continue;
        claim->action = RESTORE_FAILED;
        claim->message = str_join(&restore->session->arena, err.msg,
                                  err.code == -EBADMSG     ? AFTER_DAMAGE
                                  : err.code == -ENOMEDIUM ? WITHOUT_POOL
                                                           : NULL,
                                  NULL);
    }
}

static size_t count_actions(const struct restore *restore, enum restore_action action)
{
    size_t count = 0;
    for (size_t i = 0; i < restore->count; i++)
        count += restore->claims[i].action == action;
    return count;
}

static enum exit_status restore_claims(struct restore *restore)
{
    const struct invocation *invocation = restore->invocation;
    pace_begin_phase("planning", 0);
    for_each_claim(restore, claim_restore_plan);
    size_t work = count_actions(restore, RESTORE_CREATE) + count_actions(restore, RESTORE_FILL);
    bool is_plan = flag_value(invocation, "dry-run") != NULL;
    if (work && !is_plan) {
        progress_clear();
        if (!flag_value(invocation, "yes") && !flag_value(invocation, "json"))
            show(describe_all(restore, true), &restore->session->arena);
        kube_sync_close(&restore->claims->request->api);
        enum exit_status status =
            confirm(invocation,
                    "This restores %zu of the claims on this node, and replaces nothing.", work);
        if (status != EXIT_DONE)
            return status;
    }
    // A class that is made for one claim would give any other that is not held an empty volume.
    struct err err;
    for (size_t i = 0; i < restore->count && !is_plan && (work || flag_value(invocation, "yes"));
         i++)
        if (claim_restore_hold(&restore->claims[i], &err) < 0)
            return backup_conclude(invocation, restore->session, err.code, &err, NULL, show);
    if (!is_plan)
        for_each_claim(restore, claim_restore_run);
    size_t failed = count_actions(restore, RESTORE_FAILED);
    int r =
        failed
            ? err_set(&err, -EIO,
                      "%zu of the claims %s be restored; remove the cause, and repeat the command",
                      failed, is_plan ? "cannot" : "could not")
            : 0;
    return backup_conclude(invocation, restore->session, r, &err, describe_all(restore, is_plan),
                           show);
}

static int select_backups(struct session *session, const struct backup_query *query,
                          struct buf *chosen, struct err *err)
{
    if (session_begin(session, SESSION_READS, err) < 0 ||
        lock_take(&session->repository, LOCK_KIND_IF_POSSIBLE, err) < 0 ||
        catalog_read(&session->catalog, &session->repository, err) < 0)
        return err_code(err);
    if (session->catalog.damaged.length)
        command_fail(EXIT_DONE, "warning: some backups cannot be read, and may be newer than those "
                                "chosen; `orlop backup check` lists them");
    return backups_select(&session->catalog, query, chosen, err) < 0
               ? err_code(err)
               : session_load_index(session, false, err);
}

static enum exit_status restore_files(const struct invocation *invocation, struct session *session,
                                      const struct backup *backup)
{
    const char *path = NULL;
    struct err err;
    int r = file_restore(session, backup, flag_value(invocation, "path"),
                         flag_value(invocation, "to"), &path, &err);
    if (r == -EBADMSG)
        err_format(&err, r, "%.350s%s", err.msg, AFTER_DAMAGE);
    struct json *result = json_build(&session->arena, "{path: %s, backup: %p}", path,
                                     backup_describe(&session->arena, backup));
    return backup_conclude(invocation, session, r, &err, r < 0 ? NULL : result, show);
}

static enum exit_status run(const struct invocation *invocation)
{
    auto_session struct session session = {0};
    auto_import_request struct import_request request = {0};
    auto_buf struct buf selected = {0};
    bool makes_files = flag_value(invocation, "to") != NULL;
    struct backup_query query;
    struct err err;
    if (read_query(invocation, &session.arena, &query, &err) < 0)
        return command_fail(EXIT_USAGE, "%s; see `orlop backup restore --help`", err.msg);
    enum exit_status status = backup_prepare(invocation, !makes_files, &session);
    if (status != EXIT_DONE)
        return status;
    if (!makes_files && import_request_open(&request, invocation, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.msg);
    // Somebody is waiting for this.
    if (!flag_value(invocation, "bandwidth"))
        session.settings.bytes_per_second = 0;
    query.own_store = json_get_string(session.plan, "storeId");
    if (select_backups(&session, &query, &selected, &err) < 0)
        return backup_conclude(invocation, &session, err_code(&err), &err, NULL, show);

    const struct chosen_backup *chosen = (const struct chosen_backup *)buf_text(&selected);
    if (makes_files)
        return restore_files(invocation, &session, chosen->backup);
    struct restore restore = {invocation, &session, .count = selected.length / sizeof *chosen};
    restore.claims = arena_alloc(&session.arena, restore.count * sizeof *restore.claims);
    for (size_t i = 0; i < restore.count; i++) {
        const char *key = str_or(flag_value(invocation, "claim"), chosen[i].claim);
        if (!key)
            return command_fail(EXIT_USAGE,
                                "Orlop did not make that backup, so it names no claim; add "
                                "NAMESPACE/CLAIM to the command");
        restore.claims[i] =
            (struct claim_restore){&session,
                                   &request,
                                   chosen[i].backup,
                                   key,
                                   chosen[i].passed_over,
                                   flag_value(invocation, "erase-others") != NULL,
                                   .action = chosen[i].has_gone ? RESTORE_GONE : RESTORE_CREATE};
    }
    return restore_claims(&restore);
}

const struct command backup_restore_command = {
    .name = "backup restore",
    .summary = "bring claims or files back from a backup",
    .description =
        "Makes each claim on this node, with its namespace and its class if those are missing,\n"
        "or fills a claim that is pending. It shows its plan and asks first, replaces nothing,\n"
        "and may be repeated. It also restores what restic or VolSync has backed up.",
    .flags =
        (const struct flag[]){
            {"all", 0, NULL, "every claim that the store had"},
            {"namespace", 'n', "NAME", "the claims of this namespace"},
            {"from", 0, "STORE", "its id or its node, if there are several"},
            {"at", 0, "TIME", "the newest up to then: a date, a time, or 36h ago"},
            {"id", 0, "ID", "this very backup"},
            {"claim", 0, "NAMESPACE/CLAIM", "restore it under this name"},
            {"to", 0, "DIRECTORY", "make files in there, and no claim"},
            {"path", 0, "PATH", "with --to: only this file or directory"},
            {"erase-others", 0, NULL, "go on even if deleted data has to give way"},
            {"dry-run", 0, NULL, "only show the plan"},
            {"class", 0, "NAME", "a StorageClass of Orlop's"},
            {"size", 0, "SIZE", "of the volume, such as 10Gi"},
            {"timeout", 0, "DURATION", "for each step that Kubernetes takes (default: 2m)"},
            CONFIRM_FLAG,
            REMOTE_API_FLAG,
            REPOSITORY_FLAGS,
            {0}},
    .run = run,
    .operands = "[NAMESPACE/CLAIM...]",
    .most_operands = UINT_MAX,
};
