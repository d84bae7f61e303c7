#include "controllers/findings.h"

enum { MOST_NAMED = 5 };

void findings_add(struct findings *findings, const char *format, ...)
{
    if (findings->count++ >= MOST_NAMED)
        return;
    auto_arena struct arena arena = {0};
    va_list args;
    va_start(args, format);
    buf_printf(&findings->text, "%s%s", findings->count > 1 ? ". " : "",
               arena_vprintf(&arena, format, args));
    va_end(args);
}

void findings_report(struct findings *findings, struct list *conditions, struct arena *arena,
                     enum condition_level level, const char *type, const char *reason)
{
    if (findings->count > MOST_NAMED)
        buf_printf(&findings->text, ". And %u more", findings->count - MOST_NAMED);
    if (findings->count > 0)
        condition_add(conditions, arena, level, type, reason, "%s", buf_text(&findings->text));
    buf_free(&findings->text);
    findings->count = 0;
}
