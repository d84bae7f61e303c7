#include "volume/ops/item_plan.h"

#include "base/str.h"
#include "codec/quantity.h"
#include "host/block/mkfs.h"
#include "host/mount/mount.h"
#include "volume/backend/backend.h"
#include "volume/backend/size.h"
#include "volume/space.h"

#define DEFAULT_FS_TYPE "ext4"
#define DEFAULT_BYTES (INT64_C(1) << 30)

int item_plan_mount_options(const struct record *volume, const char *const *options,
                            struct arena *arena, struct mount_options *ret, struct err *err)
{
    int r = mount_options_parse(arena, options, ret, err);
    if (r == 0 && !volume->type->has_filesystem && !volume->block && *ret->data)
        return err_set(err, -EINVAL,
                       "mount option \"%.200s\" needs a filesystem of its own, which a %s "
                       "volume lacks; remove it, or use a class with type: image",
                       ret->data, volume->type->name);
    return r < 0 ? r : mount_check_options(volume->fs_type, ret, err);
}

static const char *describe_form(const struct record *record)
{
    return backend_of(record)->describe(record);
}

// What the request leaves open follows `model`, which is the source or the existing volume.
static int choose_form(const struct volume_spec *spec, const struct parameters *parameters,
                       const struct record *model, struct record *record, struct err *err)
{
    int r = backend_choose(parameters->type, spec->block, model, record, err);
    if (r < 0 || !record->type->has_filesystem)
        return r;
    record->fs_type = str_or(str_or(spec->fs_type, parameters->fs_type),
                             str_or(model ? model->fs_type : NULL, DEFAULT_FS_TYPE));
    if (mkfs_minimum_bytes(record->fs_type) == 0)
        return err_set(err, -EINVAL, "an image cannot hold \"%.100s\"; use ext4 or xfs",
                       record->fs_type);
    return 0;
}

static int match_existing(const struct volume_spec *spec, const struct record *existing,
                          struct item_plan *plan, struct err *err)
{
    const struct record *wanted = &plan->record;
    if (!backend_is_same(existing, wanted) || existing->ephemeral != wanted->ephemeral)
        return err_set(err, -EEXIST, "volume %s exists already, as %s%s", existing->id,
                       describe_form(existing), existing->ephemeral ? " inside a pod" : "");
    if (!str_eq(existing->source_id, wanted->source_id) ||
        (wanted->source_id && existing->source_kind != wanted->source_kind))
        return err_set(err, -EEXIST, "volume %s exists already, with another source", existing->id);
    if (existing->bytes < spec->required_bytes ||
        (spec->limit_bytes && existing->bytes > spec->limit_bytes))
        return err_set(err, -EEXIST, "volume %s exists already, with the size %s", existing->id,
                       quantity_format(existing->bytes).text);
    plan->record = *existing;
    plan->exists = true;
    return 0;
}

static int check_source(const struct record *source, const struct record *wanted, struct err *err)
{
    const char *kind = item_kind_name(source->kind);
    if (source->ephemeral)
        return err_set(err, -EINVAL, "volume %s is an inline volume, which cannot be copied",
                       source->id);
    if (!backend_can_become(source, wanted))
        return err_set(err, -EINVAL,
                       "%s %s is %s and cannot become %s; use the volume mode of the "
                       "original claim",
                       kind, source->id, describe_form(source), describe_form(wanted));
    return 0;
}

static int choose_size(const struct volume_spec *spec, const struct record *source,
                       struct record *record, struct err *err)
{
    int64_t least = source ? record_most_bytes(source) : 0, bytes = spec->required_bytes;
    if (bytes == 0) {
        bytes = source ? least : DEFAULT_BYTES;
        if (spec->limit_bytes && spec->limit_bytes < bytes)
            bytes = spec->limit_bytes - spec->limit_bytes % backend_of(record)->size_unit;
    }
    // A limit below one block leaves no size to round down to.
    bytes = bytes ? bytes : spec->limit_bytes;
    if (source && !size_holds_copy(bytes, source))
        return err_set(err, -ERANGE, "%s is less than the size of %s %s; ask for at least %s",
                       quantity_format(bytes).text, item_kind_name(source->kind), source->id,
                       quantity_format(least).text);
    if (spec->limit_bytes && bytes > spec->limit_bytes)
        return err_set(err, -ERANGE, "%s is above the limit of %s", quantity_format(bytes).text,
                       quantity_format(spec->limit_bytes).text);
    if (!spec->limit_bytes || size_rounded(record, bytes) <= spec->limit_bytes)
        bytes = size_rounded(record, bytes);

    // A conversion takes nothing from its source's image.
    if (source && backend_needs_conversion(source, record))
        source = NULL;
    if (source && backend_of(source)->is_preallocated)
        record->image_bytes = record_stored_bytes(source);
    // A filesystem that is copied at its own size stays as it is.
    if (source && record->fs_type && bytes <= least)
        record->bytes = bytes;
    else
        size_set(record, bytes);
    return 0;
}

static int plan_new_volume(const struct volumes *volumes, const struct volume_spec *spec,
                           struct item_plan *plan, struct err *err)
{
    struct record *record = &plan->record;
    const struct record *source = plan->source ? plan->source->record : NULL;
    int r = volumes_refuse_unreadable(volumes, ITEM_VOLUME, record->id, err);
    // An inline volume goes with its pod, which a pool that may be absent could not promise.
    const char *pool_name = record->ephemeral ? CONFIG_DEFAULT_POOL : plan->parameters.pool;
    if (r == 0 && (!(plan->pool = volumes_pool_named(volumes, pool_name, err)) ||
                   pool_require(plan->pool, err) < 0))
        return err_code(err);
    if (r == 0 && source)
        r = check_source(source, record, err);
    if (r == 0)
        r = choose_size(spec, source, record, err);
    if (source && backend_needs_conversion(source, record))
        source = NULL;
    if (r == 0 && record->fs_type && !source)
        r = mkfs_check_among(plan->pool->disk->free_space.mkfs_installed, record->fs_type, err);
    if (r == 0)
        r = space_admit(plan->pool, record, record_stored_bytes(record), SPACE_ORDINARY, err);
    if (r < 0)
        return r;

    if (record->fs_type)
        record->filesystem_bytes = source && source->filesystem_bytes < record->bytes
                                       ? source->filesystem_bytes
                                       : record->bytes;
    if (backend_of(record)->is_preallocated || !plan->pool->overcommit)
        plan->claimed_bytes = record_stored_bytes(record);
    return 0;
}

int item_plan_volume(const struct volumes *volumes, const struct volume_spec *spec,
                     enum parameters_of of, struct arena *arena, struct item_plan *ret,
                     struct err *err)
{
    *ret = (struct item_plan){0};
    if (str_empty(spec->name))
        return err_set(err, -EINVAL, "a volume needs a name");
    int r = parameters_parse(spec->parameters, of, &ret->parameters, err);
    if (r < 0)
        return r;
    struct volume_spec sized = *spec;
    if (ret->parameters.bytes)
        sized.required_bytes = ret->parameters.bytes;
    if (sized.required_bytes < 0 || sized.limit_bytes < 0)
        return err_set(err, -EINVAL, "a size cannot be negative");

    struct record *record = &ret->record;
    *record = (struct record){.kind = ITEM_VOLUME,
                              .id = volume_id_for(arena, spec->name),
                              .source_id = str_or(spec->source_id, NULL),
                              .source_kind = spec->source_kind,
                              .owner = spec->owner,
                              .description = spec->description,
                              .namespace_uid = spec->namespace_uid,
                              .keep_deleted = ret->parameters.keep_deleted,
                              .provisional = spec->provisional,
                              .disposable = spec->disposable,
                              .retained = spec->retained,
                              .ephemeral = of == PARAMETERS_OF_INLINE_VOLUME};
    // A repeated request succeeds even if its source has gone since.
    const struct record *existing = volumes_find(volumes, ITEM_VOLUME, record->id);
    if (existing && volumes_refuse_unreadable(volumes, ITEM_VOLUME, record->id, err) == -ENOMEDIUM)
        return err_code(err);
    if (!existing && record->source_id) {
        ret->source = item_require(volumes, record->source_kind, record->source_id, err);
        if (!ret->source)
            return err_code(err);
        record->origin_id = record_origin(ret->source->record);
    }
    struct mount_options options;
    r = choose_form(spec, &ret->parameters, ret->source ? ret->source->record : existing, record,
                    err);
    if (r == 0)
        r = item_plan_mount_options(record, spec->mount_options, arena, &options, err);
    if (r < 0)
        return r;
    return existing ? match_existing(&sized, existing, ret, err)
                    : plan_new_volume(volumes, &sized, ret, err);
}

int item_plan_snapshot(const struct volumes *volumes, const struct snapshot_spec *spec,
                       struct arena *arena, struct item_plan *ret, struct err *err)
{
    *ret = (struct item_plan){0};
    if (str_empty(spec->name) || str_empty(spec->volume_id))
        return err_set(err, -EINVAL, "a snapshot needs a name and a volume");
    int r = parameters_parse(spec->parameters, PARAMETERS_OF_SNAPSHOT, &ret->parameters, err);
    if (r < 0)
        return r;
    const char *id = snapshot_id_for(arena, spec->name, volumes_store_id(volumes));
    const struct record *existing = volumes_find(volumes, ITEM_SNAPSHOT, id);
    if (existing && !str_eq(existing->source_id, spec->volume_id))
        return err_set(err, -EEXIST, "snapshot %s exists already, of another volume", id);
    if (existing) {
        *ret = (struct item_plan){.record = *existing, .exists = true};
        return 0;
    }

    ret->source = item_require(volumes, ITEM_VOLUME, spec->volume_id, err);
    if (!ret->source)
        return err_code(err);
    const struct record *source = ret->source->record;
    ret->record =
        (struct record){.kind = ITEM_SNAPSHOT,
                        .id = id,
                        .type = source->type,
                        .block = source->block,
                        .fs_type = source->fs_type,
                        .bytes = record_most_bytes(source),
                        .image_bytes = source->image_bytes,
                        .filesystem_bytes = source->filesystem_bytes,
                        .source_id = source->id,
                        .source_kind = ITEM_VOLUME,
                        .origin_id = record_origin(source),
                        .namespace_uid = source->namespace_uid,
                        .keep_deleted = str_or(ret->parameters.keep_deleted, source->keep_deleted),
                        .owner = spec->owner,
                        .retained = spec->retained};
    r = volumes_refuse_unreadable(volumes, ITEM_SNAPSHOT, id, err);
    if (r == 0)
        r = check_source(source, &ret->record, err);
    if (r == 0)
        r = space_admit(ret->source->pool, source, DISK_BLOCK_BYTES, SPACE_ORDINARY, err);
    return r;
}

int volume_check(const struct volumes *volumes, const struct volume_spec *spec, struct err *err)
{
    auto_arena struct arena arena = {0};
    struct item_plan plan;
    return item_plan_volume(volumes, spec, PARAMETERS_OF_VOLUME, &arena, &plan, err);
}

int64_t volumes_largest(const struct volumes *volumes, const struct json *class_parameters)
{
    const struct pool *pool = volumes_pool_for(volumes, class_parameters);
    if (!pool || pool->disk->free_space.latest.is_read_only)
        return 0;
    struct volumes_space space = pool_space(pool);
    struct parameters parameters;
    struct record form = {0};
    struct err ignored;
    if (parameters_parse(class_parameters, PARAMETERS_OF_VOLUME, &parameters, &ignored) < 0 ||
        choose_form(&(struct volume_spec){0}, &parameters, NULL, &form, &ignored) < 0)
        return space.available_bytes;
    if (space.overcommit && !backend_of(&form)->is_preallocated && space.available_bytes > 0)
        return INT64_MAX;
    return size_largest(&form, space.available_bytes);
}

int64_t volume_room_to_grow(const struct volumes *volumes, const struct record *volume)
{
    auto_arena struct arena arena = {0};
    return volumes_largest(
        volumes, json_build(&arena, "{pool: %s}", volumes_pool_of(volumes, volume)->settings.name));
}
