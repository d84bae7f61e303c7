#include "volume/backend/backend.h"

#include "base/file.h"
#include "base/str.h"
#include "volume/backend/table.h"

const struct volume_type *backend_find_type(const char *name, bool block)
{
    for (const struct backend *const *row = backends; *row; row++)
        if (str_eq((*row)->type.name, name) && (*row)->type.block == block)
            return &(*row)->type;
    return NULL;
}

// The filesystem type of that name, or else the raw one.
static const struct volume_type *find_in_any_mode(const char *name)
{
    const struct volume_type *type = backend_find_type(name, false);
    return type ? type : backend_find_type(name, true);
}

bool backend_exists(const char *name)
{
    return find_in_any_mode(name) != NULL;
}

const char *backend_names(struct arena *arena)
{
    auto_buf struct buf names = {0};
    for (const struct backend *const *row = backends; *row; row++)
        if (find_in_any_mode((*row)->type.name) == &(*row)->type)
            buf_printf(&names, "%s\"%s\"", names.length ? " or " : "", (*row)->type.name);
    return arena_strdup(arena, buf_text(&names));
}

int backend_choose(const char *name, bool block, const struct record *model, struct record *record,
                   struct err *err)
{
    if (!name && !block && model)
        name = model->type->name;
    for (const struct backend *const *row = backends; !name; row++)
        if ((*row)->type.block == block)
            name = (*row)->type.name;
    record->block = block;
    record->type = backend_find_type(name, block);
    if (record->type)
        return 0;
    if (!block)
        return err_set(err, -EINVAL, "type %s is for raw block only; set volumeMode: Block", name);
    return err_set(err, -EINVAL,
                   "a %s cannot be a raw block volume; use a class with type: image, such as "
                   "orlop-image",
                   name);
}

bool backend_is_same(const struct record *a, const struct record *b)
{
    return a->type == b->type && str_eq(a->fs_type, b->fs_type);
}

// Data with a filesystem can be handed out raw. The reverse would have the kernel mount what a pod
// wrote.
bool backend_can_become(const struct record *source, const struct record *wanted)
{
    return wanted->block ? str_eq(source->type->name, wanted->type->name) : !source->block;
}

bool backend_needs_conversion(const struct record *source, const struct record *wanted)
{
    return !source->block && !wanted->block && !backend_is_same(source, wanted);
}

int measurement_refuse_path(const struct measurement *measurement, struct err *err)
{
    return err_set(err, -ENOENT, "it is not mounted at %s", measurement->path);
}

int item_data_open(const struct record *record, int data_fd, enum item_data_access access,
                   struct item_data *ret, struct err *err)
{
    if (backend_of(record)->open_contents)
        return backend_of(record)->open_contents(record, data_fd, access, ret, err);
    ret->fd = fcntl(data_fd, F_DUPFD_CLOEXEC, 0);
    return ret->fd < 0 ? err_sys(err, "open its data") : 0;
}

void item_data_close(struct item_data *content)
{
    fd_close(&content->fd);
    fd_close(&content->mount_fd);
    loop_device_close(&content->device);
}
