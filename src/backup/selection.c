#include "backup/selection.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/str.h"
#include "codec/times.h"

enum { MOST_CLOCK_STEP_MS = 15 * 60 * 1000 };

bool backup_is_from(const struct backup *backup, const char *from)
{
    return !from || str_eq(backup->store, from) || (backup->node && str_eq(backup->node, from));
}

static int choose_store(const struct catalog *catalog, const struct backup_query *query,
                        const char **ret, struct err *err)
{
    auto_buf struct buf stores = {0};
    const char *listed = NULL;
    size_t matches = 0;
    *ret = NULL;
    CATALOG_FOREACH (backup, catalog) {
        if (!str_eq(listed, backup->store))
            buf_printf(&stores, "%s%.40s (%s%.40s, last %.16s)", listed ? ", " : "", backup->store,
                       !backup->claim                            ? "not Orlop's"
                       : str_eq(backup->store, query->own_store) ? "this box's own, node "
                                                                 : "node ",
                       str_or(backup->node, ""), time_format(backup->time_ns).text);
        listed = backup->store;
        if (backup_is_from(backup, query->from) && !str_eq(*ret, backup->store)) {
            *ret = backup->store;
            matches++;
        }
    }
    if (matches == 1)
        return 0;
    if (!listed)
        return err_set(err, -ENOENT, "the repository has no backup; check the address");
    return err_set(err, matches ? -ENOTUNIQ : -ENOENT,
                   "%s; choose with --from STORE, and see `orlop backup list`: %.380s",
                   matches ? "the repository has backups of several stores"
                           : "the repository has no such store",
                   stores.data);
}

static void choose(struct buf *out, struct chosen_backup chosen)
{
    buf_add(out, &chosen, sizeof chosen);
}

static int select_by_id(const struct catalog *catalog, const struct backup_query *query,
                        struct buf *out, struct err *err)
{
    const struct backup *found = NULL;
    CATALOG_FOREACH (backup, catalog) {
        if (!backup_id_matches(&backup->id, query->id))
            continue;
        if (found)
            return err_set(err, -ENOTUNIQ, "several backups start with %.64s; give more digits",
                           query->id);
        found = backup;
    }
    if (!found)
        return err_set(err, -ENOENT,
                       "there is no backup %.64s; give an id from `orlop backup list`", query->id);
    if (*query->claims && found->claim && !str_eq(*query->claims, found->claim))
        return err_set(err, -EINVAL,
                       "%.64s is a backup of %.300s; give another id, or name that claim and "
                       "choose the new name with --claim",
                       query->id, found->claim);
    choose(out, (struct chosen_backup){found, .claim = str_or(*query->claims, found->claim)});
    return 0;
}

// Another program's backups name no claim. The only path that ends in the claim's name is taken to
// be its, or else the only path of all.
static int select_foreign(const struct catalog *catalog, const struct backup_query *query,
                          const char *store, const char *claim, struct buf *out, struct err *err)
{
    const struct backup *found = NULL;
    const char *path = NULL;
    bool has_several = false;
    for (const char *end = claim ? strchr(claim, '/') : ""; !path; end = "")
        CATALOG_FOREACH (backup, catalog) {
            if (!str_eq(backup->store, store) || !str_ends_with(backup->path, end))
                continue;
            has_several |= path && !str_eq(path, backup->path);
            path = backup->path;
            if (!found && backup->time_ns <= query->at_ns)
                found = backup;
        }
    if (!found || has_several)
        return err_set(err, -ENOENT, "%.80s has %s; choose one with --id from `orlop backup list`",
                       store, has_several ? "backups of several paths" : "no backup that early");
    choose(out, (struct chosen_backup){found, .claim = claim});
    return 0;
}

static bool is_asked_for(const struct backup_query *query, const char *claim)
{
    if (*query->claims)
        return strv_contains(query->claims, claim);
    return !query->namespace || str_after(str_after(claim, query->namespace), "/");
}

// A backup that is dated before an earlier one of its claim was made under a slow clock, so its
// data may be of any later time. If the other is dated in the future, the mistake is the other's.
static bool is_dated_too_early(const struct catalog *catalog, const struct backup *backup,
                               int64_t now_ns)
{
    CATALOG_FOREACH (earlier, catalog)
        if (earlier->sequence < backup->sequence && earlier->time_ns <= now_ns &&
            earlier->time_ns > backup->time_ns &&
            (uint64_t)earlier->time_ns - (uint64_t)backup->time_ns >
                MOST_CLOCK_STEP_MS * NS_PER_MS &&
            str_eq(earlier->claim, backup->claim) && str_eq(earlier->store, backup->store))
            return true;
    return false;
}

// The catalog has the newest first, and a mark that a claim has gone before the backup it repeats.
static void select_own(const struct catalog *catalog, const struct backup_query *query,
                       const char *store, struct map *found, struct buf *out)
{
    struct map incomplete = {0};
    for (int takes_incomplete = 0; takes_incomplete <= 1; takes_incomplete++)
        CATALOG_FOREACH (backup, catalog) {
            bool has_gone = backup->gone_ns && backup->gone_ns <= query->at_ns;
            if (!backup->claim || !str_eq(backup->store, store) || backup->time_ns > query->at_ns ||
                !is_asked_for(query, backup->claim) || map_get(found, backup->claim) ||
                (query->at_ns != INT64_MAX && is_dated_too_early(catalog, backup, query->now_ns)))
                continue;
            const struct backup *newer =
                takes_incomplete ? NULL : map_get(&incomplete, backup->claim);
            if (!takes_incomplete && !has_gone && backup->lacks_members) {
                if (!newer)
                    map_put(&incomplete, backup->claim, backup);
                continue;
            }
            map_put(found, backup->claim, backup);
            choose(out,
                   (struct chosen_backup){backup, backup->claim,
                                          has_gone && !*query->claims && !query->namespace, newer});
        }
    map_free(&incomplete);
}

static bool is_own(const struct catalog *catalog, const char *store)
{
    CATALOG_FOREACH (backup, catalog)
        if (backup->claim && str_eq(backup->store, store))
            return true;
    return false;
}

int backups_select(const struct catalog *catalog, const struct backup_query *query, struct buf *out,
                   struct err *err)
{
    const char *store;
    if (query->id)
        return select_by_id(catalog, query, out, err);
    if (choose_store(catalog, query, &store, err) < 0)
        return err_code(err);
    if (!is_own(catalog, store)) {
        if (strv_length(query->claims) > 1)
            return err_set(err, -EINVAL,
                           "another program's backups name no claims; restore one at a time");
        return select_foreign(catalog, query, store, *query->claims, out, err);
    }
    struct map found = {0};
    select_own(catalog, query, store, &found, out);
    const char *missing = out->length ? NULL : str_or(query->namespace, "any claim");
    for (const char *const *claim = query->claims; *claim; claim++)
        missing = map_get(&found, *claim) ? missing : *claim;
    map_free(&found);
    if (!missing)
        return 0;
    return err_set(err, -ENOENT, "store %.40s has no backup of %.300s%s; see `orlop backup list`",
                   store, missing, query->at_ns == INT64_MAX ? "" : " that early");
}
