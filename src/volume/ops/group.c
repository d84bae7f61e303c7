// Taking a group snapshot: one capture of all the volumes, and one commit of all the drafts.
#include "volume/group.h"

#include <inttypes.h>

#include "base/str.h"
#include "store/moves.h"
#include "store/trash.h"
#include "volume/ops/arrivals.h"
#include "volume/ops/build.h"
#include "volume/sequence.h"

struct group_creation {
    struct operation operation;
    struct group_spec spec;
    size_t count;
    bool exists;
    struct build *builds;
};

static bool is_member_of(const void *group_id, const struct record *snapshot)
{
    return snapshot->group_id && str_eq(snapshot->group_id, group_id);
}

const struct record **group_members(const struct volumes *volumes, const char *group_id,
                                    struct arena *arena)
{
    return volumes_select(volumes, ITEM_SNAPSHOT, is_member_of, group_id, arena);
}

int group_check_whole(const struct record *const *members, struct err *err)
{
    int64_t count = 0;
    while (members[count])
        count++;
    if (count == 0)
        return err_set(err, -ENOENT, "this node has no such group snapshot");
    if (count == members[0]->group_size)
        return 0;
    return err_set(err, -ENOENT,
                   "group snapshot %s has only %" PRId64 " of its %" PRId64
                   " members; see `orlop snapshot list`, also with --deleted",
                   members[0]->group_id, count, members[0]->group_size);
}

static const char *member_name(struct arena *arena, const struct group_spec *spec, size_t index)
{
    return str_join(arena, spec->name, "-", spec->volume_ids[index], NULL);
}

static int check_volume_ids(const struct group_spec *spec, size_t count, struct err *err)
{
    if (str_empty(spec->name) || count == 0)
        return err_set(err, -EINVAL, "a group snapshot needs a name and a volume");
    if (count > MOST_GROUP_MEMBERS)
        return err_set(err, -EINVAL, "a group snapshot has at most %d members; select fewer claims",
                       MOST_GROUP_MEMBERS);
    for (const char *const *id = spec->volume_ids; *id; id++)
        if (strv_contains(id + 1, *id))
            return err_set(err, -EINVAL, "volume %.200s is in the group twice", *id);
    return 0;
}

static int match_existing(const struct group_creation *creation,
                          const struct record *const *members, struct err *err)
{
    bool is_same = members[0]->group_size == (int64_t)creation->count;
    for (const struct record *const *member = members; *member; member++)
        is_same &= strv_contains(creation->spec.volume_ids, (*member)->source_id);
    if (!is_same)
        return err_set(err, -EEXIST, "group snapshot %s exists already, of other volumes",
                       members[0]->group_id);
    // A member that was taken now would show another instant.
    return group_check_whole(members, err) < 0 ? (err->code = -EEXIST) : 0;
}

static int plan_member(struct group_creation *creation, size_t index, struct err *err)
{
    struct operation *operation = &creation->operation;
    const struct group_spec *spec = &creation->spec;
    const struct snapshot_spec member = {
        .name = member_name(&operation->arena, spec, index),
        .volume_id = spec->volume_ids[index],
        .parameters = spec->parameters,
        .owner = {spec->owner.namespace, spec->member_names ? spec->member_names[index] : NULL,
                  .class_name = spec->owner.class_name},
        .retained = spec->retained};
    struct item_plan plan;
    if (item_plan_snapshot(operation->volumes, &member, &operation->arena, &plan, err) < 0)
        return err_code(err);
    if (plan.exists)
        return err_set(err, -EEXIST, "snapshot %s exists already, outside the group",
                       plan.record.id);
    plan.record.group_id = operation->subject.id;
    plan.record.group_name = spec->owner.name;
    plan.record.group_size = (int64_t)creation->count;
    build_prepare_member(operation, &plan, &creation->builds[index]);
    return 0;
}

static int group_begin(struct operation *operation, struct err *err)
{
    struct group_creation *creation = (struct group_creation *)operation;
    if (check_volume_ids(&creation->spec, creation->count, err) < 0)
        return err_code(err);
    if (volumes_refuse_unreadable(operation->volumes, ITEM_SNAPSHOT, operation->subject.id, err) <
        0)
        return err_code(err);
    const struct record **members =
        group_members(operation->volumes, operation->subject.id, &operation->arena);
    creation->exists = *members != NULL;
    if (creation->exists)
        return match_existing(creation, members, err);
    creation->builds = arena_alloc(&operation->arena, creation->count * sizeof *creation->builds);
    for (size_t i = 0; i < creation->count; i++)
        if (plan_member(creation, i, err) < 0)
            return err_code(err);
    operation->lane = JOB_LONG;
    return 0;
}

// Fills `arrivals` with the members in that pool, and returns how many they are.
static size_t members_in(const struct group_creation *creation, const struct booking *booking,
                         struct arrival *arrivals)
{
    size_t count = 0;
    for (const struct build *build = creation->builds; build < creation->builds + creation->count;
         build++)
        if (build->booking == booking)
            arrivals[count++] =
                (struct arrival){booking->pool, build->record, ARRIVAL_OF_GROUP_MEMBER, {0}};
    return count;
}

// The members in the operation's own pool decide about the others, as arrivals.c describes.
static int commit_in_own_pool(struct group_creation *creation, struct draft *drafts,
                              struct err *err)
{
    struct operation *operation = &creation->operation;
    struct arena *arena = &operation->arena;
    struct move *moves = arena_alloc(arena, creation->count * sizeof *moves);
    size_t count = 0;
    for (size_t i = 0; i < creation->count; i++)
        if (creation->builds[i].booking->pool == operation->pool)
            moves[count++] = (struct move){
                .from = draft_take_path(arena, &drafts[i]),
                .to = store_item_path(arena, ITEM_SNAPSHOT, creation->builds[i].record->id)};
    int r = store_move(&operation->pool->store, moves, count, err);
    for (size_t i = 0; r == 0 && i < creation->count; i++)
        if (creation->builds[i].booking->pool == operation->pool)
            operation_report(operation, ITEM_STORED, creation->builds[i].record);
    return r;
}

// Puts the members of the other pools among their arrivals.
static int stage(struct group_creation *creation, struct draft *drafts, struct arrival *arrivals,
                 struct err *err)
{
    struct operation *operation = &creation->operation;
    size_t count = 0;
    BOOKINGS_FOREACH (booking, operation)
        count += members_in(creation, booking, arrivals + count);
    if (arrivals[0].pool == arrivals[count - 1].pool)
        return 0;
    if (arrivals_announce(operation, arrivals, count, err) < 0)
        return err_code(err);
    for (size_t i = 0; i < count; i++) {
        const struct build *build = &creation->builds[i];
        const char *path =
            arrival_path(&operation->arena, ARRIVAL_OF_GROUP_MEMBER, build->record->id);
        if (build->booking->pool != operation->pool &&
            arrival_put(&build->booking->pool->store, &drafts[i], path, err) < 0)
            return err_code(err);
    }
    BOOKINGS_FOREACH (booking, operation)
        if (booking->pool != operation->pool && arrivals_flush(&booking->pool->store, err) < 0)
            return err_code(err);
    return 0;
}

// The members share one time and one place in the store's order.
static int commit(struct group_creation *creation, struct draft *drafts, struct err *err)
{
    struct operation *operation = &creation->operation;
    for (size_t i = 0; i < creation->count; i++) {
        struct record *member = creation->builds[i].record;
        member->created_ns = operation->record.created_ns;
        member->sequence = operation->record.sequence;
        if (draft_seal(&drafts[i], member, NULL, err) < 0)
            return err_code(err);
    }
    struct arrival *arrivals = arena_alloc(&operation->arena, creation->count * sizeof *arrivals);
    if (stage(creation, drafts, arrivals, err) < 0 || commit_in_own_pool(creation, drafts, err) < 0)
        return err_code(err);
    BOOKINGS_FOREACH (booking, operation) {
        size_t count =
            booking->pool == operation->pool ? 0 : members_in(creation, booking, arrivals);
        if (count && arrivals_place(operation, arrivals, count, err) < 0)
            return err_code(err);
    }
    return 0;
}

static void group_end(struct operation *operation)
{
    arrivals_settle(operation->volumes);
}

static int group_run(struct operation *operation, struct err *err)
{
    struct group_creation *creation = (struct group_creation *)operation;
    const struct store *store = &operation->pool->store;
    if (creation->exists)
        return store_flush(store, ITEM_SNAPSHOT, err);
    if (build_moves_to_bulk_lane(operation, creation->builds, creation->count))
        return 0;
    reserve_file_restore(store);
    if (sequence_save_assumed(operation->volumes, err) < 0)
        return err_code(err);
    sequence_stamp(operation->volumes, &operation->record);

    struct draft *drafts;
    int r = build_drafts(operation, creation->builds, creation->count, &drafts, err);
    if (r == 0)
        r = commit(creation, drafts, err);
    build_end_drafts(creation->builds, drafts, creation->count);
    operation->left_trash = r < 0;
    return r;
}

static const struct operation_type creating_group = {"create group", sizeof(struct group_creation),
                                                     group_begin, group_run, group_end};

void group_create(struct volumes *volumes, const struct group_spec *spec,
                  struct volume_waiter waiter)
{
    auto_arena struct arena scratch = {0};
    const char *store_id = volumes_store_id(volumes), *name = str_or(spec->name, "");
    struct group_creation *creation = operation_new(
        volumes, &creating_group,
        (struct lock){ITEM_SNAPSHOT, snapshot_id_for(&scratch, name, store_id), ACCESS_CREATE});
    struct operation *operation = &creation->operation;
    struct arena *arena = &operation->arena;
    creation->spec = (struct group_spec){
        .name = arena_strdup(arena, name),
        .volume_ids = strv_copy(arena, spec->volume_ids),
        .member_names = spec->member_names ? strv_copy(arena, spec->member_names) : NULL,
        .parameters = json_copy(arena, spec->parameters),
        .owner = record_owner_copy(arena, &spec->owner),
        .retained = spec->retained};
    creation->count = strv_length(spec->volume_ids);
    for (size_t i = 0; i < creation->count && i < MOST_GROUP_MEMBERS; i++) {
        const char *id =
            snapshot_id_for(&scratch, member_name(&scratch, &creation->spec, i), store_id);
        operation_add_lock(operation, (struct lock){ITEM_SNAPSHOT, id, ACCESS_CREATE});
        operation_add_lock(operation, (struct lock){ITEM_VOLUME, spec->volume_ids[i], ACCESS_COPY});
    }
    operation->inputs = json_text(arena, json_build(&scratch, "[%p, %p]",
                                                    json_new_strings(&scratch, spec->volume_ids),
                                                    spec->parameters));
    operation->needs_space = true;
    operation_start(operation, (struct waiter){.for_record = waiter});
}
