// The operations that stage and publish volumes, inline ones included, and their opposites.
#include "base/clock.h"
#include "base/file.h"
#include "base/str.h"
#include "host/mount/mount.h"
#include "host/pause/readers.h"
#include "volume/backend/attach.h"
#include "volume/health.h"
#include "volume/inline_volume.h"
#include "volume/ops/build.h"
#include "volume/ops/delete.h"
#include "volume/survey.h"

struct mounting {
    struct operation operation;
    struct mount_spec spec;
    struct mount_options options;
    struct build build; // of an inline volume
    bool record_is_inherited;
    int (*change)(struct mounting *mounting, struct err *err);
};

static int check_paths(const struct mount_spec *spec, struct err *err)
{
    const char *paths[] = {spec->staging_path, spec->target_path};
    if (!paths[0] && !paths[1])
        return err_set(err, -EINVAL, "no path is given");
    for (size_t i = 0; i < ARRAY_LEN(paths); i++)
        if (paths[i] && paths[i][0] != '/')
            return err_set(err, -EINVAL, "\"%.200s\" is not an absolute path", paths[i]);
    return 0;
}

static int plan_inline_volume(struct mounting *mounting, struct err *err)
{
    struct operation *operation = &mounting->operation;
    struct mount_spec *spec = &mounting->spec;
    const char *id = operation->subject.id;
    if (spec->block || !str_eq(volume_id_for(&operation->arena, id), id))
        return err_set(err, -EINVAL, "an inline volume must be a filesystem with a plain id");
    struct volume_spec volume = {.name = id,
                                 .parameters = spec->inline_attributes,
                                 .fs_type = spec->inline_fs_type,
                                 .owner = spec->pod};
    struct item_plan plan;
    int r = item_plan_volume(operation->volumes, &volume, PARAMETERS_OF_INLINE_VOLUME,
                             &operation->arena, &plan, err);
    if (r < 0)
        return r;
    build_prepare(operation, &plan, &mounting->build);
    spec->staging_path =
        inline_staging_path(operation->volumes, &operation->record, &operation->arena);
    return 0;
}

static int refuse_while_moving(const struct operation *mounting, struct err *err)
{
    LIST_FOREACH (struct operation, move, &mounting->volumes->operations) {
        if (!move->refuses_mounts || !lock_is_on_same_item(&move->subject, &mounting->subject))
            continue;
        move->refused_mount_ms =
            move->refused_mount_ms ? move->refused_mount_ms : clock_steady_ms();
        return err_set(err, -EBUSY,
                       "volume %s is being moved to another pool; stop the pods that still have "
                       "it, or cancel `orlop volume move`",
                       mounting->subject.id);
    }
    return 0;
}

static int mount_begin(struct operation *operation, struct err *err)
{
    struct mounting *mounting = (struct mounting *)operation;
    const struct mount_spec *spec = &mounting->spec;
    const struct record *volume = &operation->record;
    int r = check_paths(spec, err) < 0 ? err_code(err) : refuse_while_moving(operation, err);
    if (r < 0)
        return r;
    struct item *item = operation_load(operation, err);
    mounting->record_is_inherited = item && item->record_is_inherited;
    if (spec->inline_attributes)
        r = plan_inline_volume(mounting, err);
    else if (!item)
        r = err_code(err);
    if (r < 0)
        return r;

    if (spec->block != volume->block)
        return err_set(err, -EINVAL, "volume %s has the volume mode %s", volume->id,
                       volume->block ? "Block" : "Filesystem");
    if (volume->fs_type && !spec->staging_path)
        return err_set(err, -EBUSY, "volume %s needs a staging path", volume->id);
    return item_plan_mount_options(volume, spec->options, &operation->arena, &mounting->options,
                                   err);
}

static int check_namespace(const struct volumes *volumes, struct err *err)
{
    int r = volumes->options.require_init_mount_namespace ? mount_namespace_is_init(err) : 1;
    if (r == 0)
        return err_set(err, -EBUSY,
                       "Orlop runs in a mount namespace of its own, so pods would not get this "
                       "mount; remove ProtectSystem, PrivateTmp and the like from its unit");
    return r < 0 ? r : 0;
}

// A provisional volume may be erased unasked. So that flag is cleared and flushed before a pod can
// write, or a power cut could bring it back on a volume that holds data.
static int note_use(struct mounting *mounting, struct err *err)
{
    struct operation *operation = &mounting->operation;
    struct record used = operation->record;
    used.provisional = false;
    if (operation->record.provisional)
        return operation_update(operation, &used, err);
    // An earlier run may have died before it flushed the record. If fsync fails, the disk takes no
    // new data either, and pods may still read from it.
    struct err ignored;
    if (mounting->record_is_inherited)
        store_flush_record(&operation->pool->store, &used, &ignored);
    return 0;
}

// Only a new mount is noted as a reader's: an older one may be in containers that can write.
static int publish(struct mounting *mounting, int data_fd, struct err *err)
{
    const struct operation *operation = &mounting->operation;
    const struct mount_spec *spec = &mounting->spec;
    const char *runtime_dir = operation->volumes->options.runtime_dir;
    if (!spec->pod_is_reader)
        reader_forget(runtime_dir, spec->target_path);
    int r = attach_publish(&operation->record, data_fd, spec, &mounting->options, err);
    if (r > 0 && spec->pod_is_reader)
        reader_note(runtime_dir, spec->target_path);
    return r < 0 ? r : 0;
}

// Publishing stages too: after a reboot the kubelet may believe in a staging mount that is gone.
static int mount_volume(struct mounting *mounting, struct err *err)
{
    struct operation *operation = &mounting->operation;
    const struct mount_spec *spec = &mounting->spec;
    const struct backend *backend = backend_of(&operation->record);
    auto_close int data_fd =
        store_open_data(&operation->pool->store, &operation->record, O_RDONLY, err);
    int r = data_fd < 0 ? data_fd : check_namespace(operation->volumes, err);
    if (r == 0)
        r = note_use(mounting, err);
    if (r == 0 && backend->stage)
        r = backend->stage(operation, data_fd, spec, &mounting->options, err);
    if (r == 0 && spec->target_path)
        r = publish(mounting, data_fd, err);
    // The filesystem mounted, but lacks the pods' directory, as when fsck has moved that.
    operation->found_unmountable |= r == -EUCLEAN && data_fd >= 0 && operation->record.fs_type;
    return r;
}

static void mount_end(struct operation *operation)
{
    if (operation->found_unmountable || operation->err.code == 0)
        health_note_mount(operation->volumes, operation->subject.id, operation->found_unmountable);
}

static int mount_inline_volume(struct mounting *mounting, struct err *err)
{
    struct operation *operation = &mounting->operation;
    int r = build_run(operation, &mounting->build, err);
    if (r == 0)
        r = mount_volume(mounting, err);
    // The kubelet does not undo a publish that failed. No other operation knows a new volume yet.
    struct err ignored;
    if (r < 0 && !mounting->build.exists && operation_has_stored(operation))
        delete_unless_mounted(operation, &ignored);
    return r;
}

static int unmount_begin(struct operation *operation, struct err *err)
{
    struct mounting *mounting = (struct mounting *)operation;
    operation_load(operation, err); // an unknown volume is unmounted too
    return check_paths(&mounting->spec, err);
}

// The volume may be unknown, or set aside as damaged, and its mount must go all the same.
static int unstage_volume(struct mounting *mounting, struct err *err)
{
    struct operation *operation = &mounting->operation;
    const struct record *volume = &operation->record;
    if (volume->id && backend_of(volume)->unstage)
        return backend_of(volume)->unstage(operation, mounting->spec.staging_path, err);
    return mount_undo(mounting->spec.staging_path, err);
}

static int unpublish_volume(struct mounting *mounting, struct err *err)
{
    reader_forget(mounting->operation.volumes->options.runtime_dir, mounting->spec.target_path);
    return attach_undo_target(mounting->spec.target_path, err);
}

static int mounting_run(struct operation *operation, struct err *err)
{
    struct mounting *mounting = (struct mounting *)operation;
    return mounting->change(mounting, err);
}

// The kubelet stops asking for the volume's usage now, so it is measured once more.
static void unpublish_end(struct operation *operation)
{
    survey_note_change(operation->volumes, operation->subject.id);
}

static const struct operation_type staging = {"stage", sizeof(struct mounting), mount_begin,
                                              mounting_run, mount_end};
static const struct operation_type publishing = {"publish", sizeof(struct mounting), mount_begin,
                                                 mounting_run, mount_end};
static const struct operation_type unstaging = {"unstage", sizeof(struct mounting), unmount_begin,
                                                mounting_run, NULL};
static const struct operation_type unpublishing = {"unpublish", sizeof(struct mounting),
                                                   unmount_begin, mounting_run, unpublish_end};

static void start(struct volumes *volumes, const struct operation_type *type,
                  int (*change)(struct mounting *mounting, struct err *err),
                  const struct mount_spec *spec, struct volume_waiter waiter)
{
    struct mounting *mounting =
        operation_new(volumes, type, (struct lock){ITEM_VOLUME, spec->volume_id, ACCESS_MOUNT});
    struct operation *operation = &mounting->operation;
    struct arena *arena = &operation->arena;
    mounting->change = change;
    operation->needs_space = spec->inline_attributes != NULL;
    operation->mounts_subject = type->begin == mount_begin;
    operation->unstages_subject = type == &unstaging;
    // A mount notes that the volume has been used, and that its filesystem has grown.
    if (operation->mounts_subject)
        operation_add_lock(operation, (struct lock){ITEM_VOLUME, spec->volume_id, ACCESS_RECORD});

    struct mount_spec *copy = &mounting->spec;
    *copy = *spec;
    copy->volume_id = operation->subject.id;
    copy->staging_path = arena_strdup(arena, str_or(spec->staging_path, NULL));
    copy->target_path = arena_strdup(arena, str_or(spec->target_path, NULL));
    copy->options = strv_copy(arena, spec->options);
    copy->inline_attributes = json_copy(arena, spec->inline_attributes);
    copy->inline_fs_type = arena_strdup(arena, spec->inline_fs_type);
    copy->pod = record_owner_copy(arena, &spec->pod);

    auto_arena struct arena scratch = {0};
    operation->inputs = json_text(
        arena, json_build(&scratch, "[[%s], [%s], %d, %d, %d, %d, %p, %p, %s]", copy->staging_path,
                          copy->target_path, spec->block, spec->read_only, spec->pod_is_reader,
                          spec->single_target, json_new_strings(&scratch, copy->options),
                          spec->inline_attributes, spec->inline_fs_type));
    operation_start(operation, (struct waiter){.for_record = waiter});
}

void volume_stage(struct volumes *volumes, const struct mount_spec *spec,
                  struct volume_waiter waiter)
{
    start(volumes, &staging, mount_volume, spec, waiter);
}

void volume_publish(struct volumes *volumes, const struct mount_spec *spec,
                    struct volume_waiter waiter)
{
    start(volumes, &publishing, spec->inline_attributes ? mount_inline_volume : mount_volume, spec,
          waiter);
}

void volume_unstage(struct volumes *volumes, const char *id, const char *staging_path,
                    struct volume_waiter waiter)
{
    start(volumes, &unstaging, unstage_volume,
          &(struct mount_spec){.volume_id = id, .staging_path = staging_path}, waiter);
}

struct teardown {
    struct volumes *volumes;
    struct volume_waiter waiter;
};

// An inline volume goes by a deletion of its own, which waits for the copies that are reading it.
static void unpublished(void *context, const struct record *record, const struct err *err)
{
    auto_free struct teardown *teardown = context;
    if (record && record->ephemeral)
        delete_inline_volume(teardown->volumes, record->id, teardown->waiter);
    else if (teardown->waiter.done)
        teardown->waiter.done(teardown->waiter.context, record, err);
}

void volume_unpublish(struct volumes *volumes, const char *id, const char *target_path,
                      struct volume_waiter waiter)
{
    struct teardown *teardown = xmalloc(sizeof *teardown);
    *teardown = (struct teardown){volumes, waiter};
    start(volumes, &unpublishing, unpublish_volume,
          &(struct mount_spec){.volume_id = id, .target_path = target_path},
          (struct volume_waiter){unpublished, teardown});
}
