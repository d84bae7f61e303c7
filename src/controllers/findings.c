#include "controllers/findings.h"

enum { MOST_NAMED = 5 };

// Each object's remedy names that object, so with several they stand beside their messages.
static void put_remedy_in_text(struct findings *findings)
{
    if (findings->last_remedy)
        buf_printf(&findings->text, "; %s", findings->last_remedy);
    free(findings->last_remedy);
    findings->last_remedy = NULL;
}

void findings_add(struct findings *findings, const char *message, const char *remedy)
{
    if (findings->count++ >= MOST_NAMED)
        return;
    put_remedy_in_text(findings);
    buf_printf(&findings->text, "%s%s", findings->count > 1 ? ". " : "", message);
    findings->last_remedy = remedy ? xstrdup(remedy) : NULL;
}

void findings_report(struct findings *findings, struct list *conditions, struct arena *arena,
                     enum condition_level level, const char *type, const char *reason)
{
    if (findings->count > 1)
        put_remedy_in_text(findings);
    if (findings->count > MOST_NAMED)
        buf_printf(&findings->text, ". And %u more", findings->count - MOST_NAMED);
    if (findings->count > 0)
        condition_add_with_remedy(conditions, arena, level, type, reason, buf_text(&findings->text),
                                  findings->last_remedy);
    buf_free(&findings->text);
    free(findings->last_remedy);
    *findings = (struct findings){0};
}
