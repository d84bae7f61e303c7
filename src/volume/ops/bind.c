// Noting in a record what the cluster says about its item.
#include "base/str.h"
#include "volume/operation.h"

struct binding {
    struct operation operation;
    struct record_owner owner;
    const char *pv_uid;
};

static int binding_begin(struct operation *operation, struct err *err)
{
    return operation_load(operation, err) ? 0 : err_code(err);
}

static bool same_owner(const struct record_owner *a, const struct record_owner *b)
{
    return str_eq(a->namespace, b->namespace) && str_eq(a->name, b->name) &&
           str_eq(a->uid, b->uid) && str_eq(a->class_name, b->class_name) &&
           a->access_modes == b->access_modes;
}

static int binding_run(struct operation *operation, struct err *err)
{
    const struct binding *binding = (struct binding *)operation;
    struct record bound = operation->record;
    if (!bound.provisional && !bound.released && same_owner(&bound.owner, &binding->owner) &&
        str_eq(bound.pv_uid, binding->pv_uid))
        return store_flush_record(&operation->pool->store, &bound, err);
    bound.disposable &= str_eq(bound.owner.uid, binding->owner.uid);
    bound.owner = binding->owner;
    bound.pv_uid = binding->pv_uid;
    bound.provisional = bound.released = false;
    return operation_update(operation, &bound, err);
}

static const struct operation_type binding_type = {"bind", sizeof(struct binding), binding_begin,
                                                   binding_run, NULL};

void volume_bind(struct volumes *volumes, const char *id, const struct record_owner *owner,
                 const char *pv_uid, struct volume_waiter waiter)
{
    struct binding *binding =
        operation_new(volumes, &binding_type, (struct lock){ITEM_VOLUME, id, ACCESS_RECORD});
    struct arena *arena = &binding->operation.arena;
    binding->owner = record_owner_copy(arena, owner);
    binding->pv_uid = arena_strdup(arena, pv_uid);
    binding->operation.inputs =
        arena_printf(arena, "%s/%s/%s/%s/%u/%s", str_or(owner->namespace, ""),
                     str_or(owner->name, ""), str_or(owner->uid, ""), str_or(owner->class_name, ""),
                     owner->access_modes, str_or(pv_uid, ""));
    operation_start(&binding->operation, (struct waiter){.for_record = waiter});
}

static int release_run(struct operation *operation, struct err *err)
{
    struct record released = operation->record;
    released.released = true;
    return operation_update(operation, &released, err);
}

static const struct operation_type release_type = {"release", sizeof(struct operation),
                                                   binding_begin, release_run, NULL};

void volume_release(struct volumes *volumes, const char *id, struct volume_waiter waiter)
{
    operation_start(
        operation_new(volumes, &release_type, (struct lock){ITEM_VOLUME, id, ACCESS_RECORD}),
        (struct waiter){.for_record = waiter});
}

struct amending {
    struct operation operation;
    enum amendment what;
    struct record wanted;
};

static int amending_run(struct operation *operation, struct err *err)
{
    const struct amending *amending = (struct amending *)operation;
    struct record amended = operation->record;
    switch (amending->what) {
    case AMEND_RETAINED:
        amended.retained = amending->wanted.retained;
        break;
    case AMEND_DESCRIPTION:
        amended.description = amending->wanted.description;
        amended.namespace_uid = amending->wanted.namespace_uid;
        amended.disposable = amending->wanted.disposable;
        break;
    case AMEND_OWNER:
        amended.owner = amending->wanted.owner;
        break;
    }
    return operation_update(operation, &amended, err);
}

static const struct operation_type amending_types[] = {
    [AMEND_RETAINED] = {"retain", sizeof(struct amending), binding_begin, amending_run, NULL},
    [AMEND_DESCRIPTION] = {"describe", sizeof(struct amending), binding_begin, amending_run, NULL},
    [AMEND_OWNER] = {"rename", sizeof(struct amending), binding_begin, amending_run, NULL},
};

void item_amend(struct volumes *volumes, const struct record *wanted, enum amendment what,
                struct volume_waiter waiter)
{
    struct amending *amending = operation_new(
        volumes, &amending_types[what], (struct lock){wanted->kind, wanted->id, ACCESS_RECORD});
    struct operation *operation = &amending->operation;
    amending->what = what;
    amending->wanted = record_copy(&operation->arena, wanted);
    operation->inputs = arena_printf(&operation->arena, "%p", (void *)operation);
    operation_start(operation, (struct waiter){.for_record = waiter});
}
