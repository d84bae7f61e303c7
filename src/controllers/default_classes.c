#include "controllers/default_classes.h"

#include "model/default_class.h"

static bool is_applied(const struct storage_class *class)
{
    return str_eq(class->managed_by, FIELD_MANAGER);
}

struct default_classes default_classes_of(const struct view *view)
{
    struct default_classes found = {0};
    VIEW_FOREACH (struct storage_class, class, view, STORAGE_CLASSES)
        if (class_is_default(class))
            *(is_applied(class) ? &found.applied : &found.foreign) = true;
    return found;
}

bool default_classes_need_apply(struct default_classes before, struct default_classes now)
{
    return now.foreign ? now.applied && !(before.foreign && before.applied)
                       : before.foreign && !now.applied;
}

void default_classes_report(const struct view *view, struct arena *arena, struct list *conditions)
{
    const struct storage_class *other = NULL;
    size_t count = 0;
    VIEW_FOREACH (struct storage_class, class, view, STORAGE_CLASSES) {
        if (!class_is_default(class))
            continue;
        count++;
        // A cloud driver's class that Orlop applied is meant to be the default.
        if (!is_applied(class) && !str_eq(class->provisioner, HOSTPATH_DRIVER))
            other = class;
    }
    if (other)
        condition_add_with_remedy(conditions, arena, CONDITION_NOTICE, "DefaultClass",
                                  "OtherDriver",
                                  arena_printf(arena, "claims that name no class %s go to %s",
                                               count > 1 ? "may" : "will", other->meta.name),
                                  default_class_remedy(arena, other));
}
