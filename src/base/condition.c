#include "base/condition.h"

void condition_add(struct list *conditions, struct arena *arena, enum condition_level level,
                   const char *type, const char *reason, const char *format, ...)
{
    struct condition *condition = ARENA_NEW(arena, struct condition);
    *condition = (struct condition){.type = type, .reason = reason, .level = level};
    va_list args;
    va_start(args, format);
    condition->message = arena_vprintf(arena, format, args);
    va_end(args);
    list_append(conditions, &condition->link);
}

const char *condition_level_name(enum condition_level level)
{
    return level == CONDITION_OK ? "ok" : level == CONDITION_NOTICE ? "notice" : "problem";
}
