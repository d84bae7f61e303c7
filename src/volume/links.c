#include "volume/links.h"

#include <libgen.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/str.h"
#include "volume/state.h"

static const char *const directories[ITEM_KINDS] = {"by-claim", "by-snapshot"};

// Nothing waits for a link, so those of several operations share one job.
enum { GATHER_MS = 200 };

struct link {
    char *path;
    char *target; // NULL removes the link
};

// A CSI caller may send any text as a name.
static bool is_file_name(const char *text)
{
    return !str_empty(text) && *text != '.' && !strchr(text, '/') && strlen(text) <= NAME_MAX;
}

// NULL for an item that has no name fit for a link.
static const char *link_path(struct arena *arena, const struct record *record)
{
    const struct record_owner *owner = &record->owner;
    if (record->ephemeral || !is_file_name(owner->namespace) || !is_file_name(owner->name))
        return NULL;
    return arena_printf(arena, "%s/%s/%s", directories[record->kind], owner->namespace,
                        owner->name);
}

static void touch(struct volumes *volumes, const struct record *record)
{
    auto_arena struct arena arena = {0};
    const char *path = record && volumes->options.readable_links ? link_path(&arena, record) : NULL;
    if (!path || map_get(&volumes->links.touched, path))
        return;
    struct link *link = xzalloc(sizeof *link);
    link->path = xstrdup(path);
    map_put(&volumes->links.touched, link->path, link);
}

void links_note_change(struct volumes *volumes, const struct record *before,
                       const struct record *after)
{
    if (before && after && before->released == after->released &&
        str_eq(before->owner.namespace, after->owner.namespace) &&
        str_eq(before->owner.name, after->owner.name))
        return;
    touch(volumes, before);
    touch(volumes, after);
}

static void set_link(int root_fd, const char *path, const char *target)
{
    auto_arena struct arena arena = {0};
    const char *namespace = dirname(arena_strdup(&arena, path));
    char found[PATH_MAX] = "";
    bool exists = readlinkat(root_fd, path, found, sizeof found - 1) >= 0;
    if (str_eq(found, target))
        return;
    if (exists)
        unlinkat(root_fd, path, 0);
    if (!target) {
        unlinkat(root_fd, namespace, AT_REMOVEDIR); // unless it holds others
        return;
    }
    if (symlinkat(target, root_fd, path) == 0)
        return;
    mkdirat(root_fd, dirname(arena_strdup(&arena, namespace)), 0700);
    mkdirat(root_fd, namespace, 0700);
    if (symlinkat(target, root_fd, path) < 0)
        log_warn("the store lacks the link %s until the next start: %s", path, strerror(errno));
}

// Removes the links `depth` levels below `path` that no item accounts for.
// NOLINTNEXTLINE(misc-no-recursion)
static void remove_strays(const struct volumes *volumes, const char *path, int depth)
{
    auto_arena struct arena arena = {0};
    const char **names;
    struct err ignored;
    if (depth == 0 && !map_get(&volumes->links.in_hand, path))
        set_link(volumes->pools->store.root_fd, path, NULL);
    if (depth == 0 || dir_list(volumes->pools->store.root_fd, path, &arena, &names, &ignored) < 0)
        return;
    for (; *names; names++)
        remove_strays(volumes, arena_printf(&arena, "%s/%s", path, *names), depth - 1);
}

static void write_links(struct job *job)
{
    const struct volumes *volumes = CONTAINER_OF(job, struct volumes, links.job);
    for (int kind = 0; volumes->links.checks_all && kind < ITEM_KINDS; kind++)
        remove_strays(volumes, directories[kind], 2);
    MAP_FOREACH (const struct link, link, &volumes->links.in_hand)
        set_link(volumes->pools->store.root_fd, link->path, link->target);
}

static void forget(struct map *links)
{
    MAP_FOREACH (struct link, link, links) {
        free(link->path);
        free(link->target);
        free(link);
    }
    map_free(links);
    *links = (struct map){0};
}

static void links_written(struct job *job)
{
    struct volumes *volumes = CONTAINER_OF(job, struct volumes, links.job);
    forget(&volumes->links.in_hand);
    volumes->links.running = volumes->links.checks_all = false;
    links_update(volumes);
}

// Of several items with one name: one that has not been released, and then the newest.
static bool outranks(const struct record *record, const struct record *other)
{
    if (record->released != other->released)
        return other->released;
    return record_compare_age(record, other) > 0;
}

// For free(); NULL if no item has that name.
static char *choose_target(const struct volumes *volumes, const char *path)
{
    auto_arena struct arena arena = {0};
    const char *namespace = strchr(path, '/') + 1, *name = strrchr(path, '/') + 1;
    const struct record *winner = NULL;
    INDEXED_ITEM_FOREACH (item, volumes, BY_OWNER_NAME, name) {
        const struct record *record = item->record;
        if (record->owner.namespace && str_after(namespace, record->owner.namespace) == name - 1 &&
            str_eq(link_path(&arena, record), path) && (!winner || outranks(record, winner)))
            winner = record;
    }
    const struct pool *pool = volumes_pool_of(volumes, winner);
    if (!winner)
        return NULL;
    return xprintf("%s/%s/%s/" ITEM_DATA, pool_is_default(pool) ? "../.." : pool->store_path,
                   store_directory_name(winner->kind), winner->id);
}

static void start_writing(uv_timer_t *timer)
{
    struct volumes *volumes = CONTAINER_OF(timer, struct volumes, links.gather);
    struct links *links = &volumes->links;
    links->in_hand = links->touched;
    links->touched = (struct map){0};
    MAP_FOREACH (struct link, link, &links->in_hand)
        link->target = choose_target(volumes, link->path);
    links->running = true;
    links->job = (struct job){.run = write_links, .done = links_written};
    jobs_submit(volumes->jobs, JOB_SHORT, &links->job);
}

void links_update(struct volumes *volumes)
{
    struct links *links = &volumes->links;
    if (!volumes->loading.is_whole || links->running || links->touched.count == 0 ||
        uv_is_active((uv_handle_t *)&links->gather))
        return;
    if (volumes->stopping)
        start_writing(&links->gather);
    else
        uv_timer_start(&links->gather, start_writing, GATHER_MS, 0);
}

void links_start(struct volumes *volumes, uv_loop_t *loop)
{
    uv_timer_init(loop, &volumes->links.gather);
}

void links_check_all(struct volumes *volumes)
{
    volumes->links.checks_all = volumes->options.readable_links;
    if (volumes->links.checks_all)
        start_writing(&volumes->links.gather);
}

void links_stop(struct volumes *volumes)
{
    uv_close((uv_handle_t *)&volumes->links.gather, NULL);
    links_update(volumes);
}

void links_free(struct volumes *volumes)
{
    forget(&volumes->links.touched);
}
