// The operations that make volumes and snapshots.
#include "base/str.h"
#include "volume/ops/build.h"
#include "volume/survey.h"

struct creation {
    struct operation operation;
    union {
        struct volume_spec volume;
        struct snapshot_spec snapshot;
    };
    struct build build;
};

static int creation_begin(struct operation *operation, struct err *err)
{
    struct creation *creation = (struct creation *)operation;
    struct volumes *volumes = operation->volumes;
    struct arena *arena = &operation->arena;
    struct item_plan plan;
    int r =
        operation->subject.kind == ITEM_SNAPSHOT
            ? item_plan_snapshot(volumes, &creation->snapshot, arena, &plan, err)
            : item_plan_volume(volumes, &creation->volume, PARAMETERS_OF_VOLUME, arena, &plan, err);
    if (r < 0)
        return r;
    build_prepare(operation, &plan, &creation->build);
    if (!plan.exists && (plan.source || plan.record.fs_type))
        operation->lane = JOB_LONG;
    return 0;
}

static int creation_run(struct operation *operation, struct err *err)
{
    return build_run(operation, &((struct creation *)operation)->build, err);
}

static void creation_end(struct operation *operation)
{
    const struct record *record = &operation->record;
    if (operation_has_stored(operation) && record->kind == ITEM_VOLUME && record->source_id)
        survey_note_change(operation->volumes, record->id);
}

static const struct operation_type creating = {"create", sizeof(struct creation), creation_begin,
                                               creation_run, creation_end};

struct volume_spec volume_spec_copy(struct operation *operation, const struct volume_spec *spec)
{
    struct arena *arena = &operation->arena;
    struct volume_spec copy = *spec;
    operation->wanted_pool = volumes_pool_named(
        operation->volumes, json_get_string(spec->parameters, "pool"), &(struct err){0});
    copy.name = arena_strdup(arena, spec->name);
    copy.parameters = json_copy(arena, spec->parameters);
    copy.fs_type = arena_strdup(arena, spec->fs_type);
    copy.mount_options = strv_copy(arena, spec->mount_options);
    copy.source_id = arena_strdup(arena, spec->source_id);
    copy.description = arena_strdup(arena, spec->description);
    copy.namespace_uid = arena_strdup(arena, spec->namespace_uid);
    copy.owner = record_owner_copy(arena, &spec->owner);
    return copy;
}

void volume_create(struct volumes *volumes, const struct volume_spec *spec,
                   struct volume_waiter waiter)
{
    auto_arena struct arena scratch = {0};
    const char *id = volume_id_for(&scratch, str_or(spec->name, ""));
    struct creation *creation =
        operation_new(volumes, &creating, (struct lock){ITEM_VOLUME, id, ACCESS_CREATE});
    struct operation *operation = &creation->operation;
    struct arena *arena = &operation->arena;

    struct volume_spec *copy = &creation->volume;
    *copy = volume_spec_copy(operation, spec);
    if (!str_empty(copy->source_id))
        operation_add_lock(operation,
                           (struct lock){copy->source_kind, copy->source_id, ACCESS_COPY});
    operation->inputs =
        json_text(arena, json_build(&scratch, "[%p, %ld, %ld, %d, [%s], [%s], %d, %p]",
                                    spec->parameters, spec->required_bytes, spec->limit_bytes,
                                    spec->block, spec->fs_type, spec->source_id, spec->source_kind,
                                    json_new_strings(&scratch, copy->mount_options)));
    operation->needs_space = true;
    operation_start(operation, (struct waiter){.for_record = waiter});
}

void snapshot_create(struct volumes *volumes, const struct snapshot_spec *spec,
                     struct volume_waiter waiter)
{
    auto_arena struct arena scratch = {0};
    const char *id = snapshot_id_for(&scratch, str_or(spec->name, ""), volumes_store_id(volumes));
    struct creation *creation =
        operation_new(volumes, &creating, (struct lock){ITEM_SNAPSHOT, id, ACCESS_CREATE});
    struct operation *operation = &creation->operation;
    struct arena *arena = &operation->arena;

    creation->snapshot = (struct snapshot_spec){.name = arena_strdup(arena, spec->name),
                                                .volume_id = arena_strdup(arena, spec->volume_id),
                                                .parameters = json_copy(arena, spec->parameters),
                                                .owner = record_owner_copy(arena, &spec->owner),
                                                .retained = spec->retained};
    operation_add_lock(operation,
                       (struct lock){ITEM_VOLUME, creation->snapshot.volume_id, ACCESS_COPY});
    operation->inputs =
        json_text(arena, json_build(&scratch, "[%s, %p]", spec->volume_id, spec->parameters));
    operation->needs_space = true;
    operation_start(operation, (struct waiter){.for_record = waiter});
}
