#include "base/condition.h"

struct condition *condition_add(struct list *conditions, struct arena *arena,
                                enum condition_level level, const char *type, const char *reason,
                                const char *format, ...)
{
    struct condition *condition = ARENA_NEW(arena, struct condition);
    *condition = (struct condition){.type = type, .reason = reason, .level = level};
    va_list args;
    va_start(args, format);
    condition->message = arena_vprintf(arena, format, args);
    va_end(args);
    list_append(conditions, &condition->link);
    return condition;
}

struct condition *condition_add_with_remedy(struct list *conditions, struct arena *arena,
                                            enum condition_level level, const char *type,
                                            const char *reason, const char *message,
                                            const char *remedy)
{
    struct condition *condition =
        condition_add(conditions, arena, level, type, reason, "%s", message);
    condition->remedy = arena_strdup(arena, remedy);
    return condition;
}

const char *condition_text(struct arena *arena, const char *message, const char *remedy)
{
    return remedy ? arena_printf(arena, "%s; %s", message, remedy) : message;
}

const char *condition_level_name(enum condition_level level)
{
    return level == CONDITION_OK ? "ok" : level == CONDITION_NOTICE ? "notice" : "problem";
}
