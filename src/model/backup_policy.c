#include "model/backup_policy.h"

#include "base/str.h"
#include "model/names.h"

enum { MOST_PATTERNS = 100 };

static const char *annotation(const struct json *description, const char *key)
{
    const char *own = json_string(json_member(json_member(description, "annotations"), key));
    return own ? own : json_string(json_member(json_get(description, "class.annotations"), key));
}

static const char *find_unknown_key(const struct json *annotations)
{
    static const char *const known[] = {BACKUP_SKIP_ANNOTATION, BACKUP_EXCLUDE_ANNOTATION,
                                        BACKUP_CONSISTENCY_ANNOTATION, NULL};
    JSON_FOREACH (each, annotations)
        if (str_after(each->key, BACKUP_PREFIX) && !strv_contains(known, each->key))
            return each->key;
    return NULL;
}

// A pattern with a slash before its end is a path from the volume's root.
static void read_patterns(struct arena *arena, const char *text, struct backup_policy *policy)
{
    const char **patterns = arena_alloc(arena, (text ? MOST_PATTERNS + 1 : 1) * sizeof *patterns);
    size_t count = 0;
    policy->excluded = patterns;
    for (char *rest = arena_strdup(arena, text), *pattern; (pattern = strsep(&rest, ",\n"));) {
        pattern += strspn(pattern, " \t");
        for (char *end = pattern + strlen(pattern); end > pattern && strchr(" \t\r/", end[-1]);)
            *--end = '\0';
        pattern += str_after(pattern, "./") ? 1 : 0;
        if (strstr(pattern, "**"))
            policy->mistake =
                BACKUP_EXCLUDE_ANNOTATION " has \"**\", which matches only as \"*\" does";
        if (*pattern && count == MOST_PATTERNS)
            policy->mistake =
                BACKUP_EXCLUDE_ANNOTATION " has more than 100 patterns; the rest are ignored";
        else if (*pattern)
            patterns[count++] = *pattern != '/' && strchr(pattern, '/')
                                    ? str_join(arena, "/", pattern, NULL)
                                    : pattern;
    }
}

struct backup_policy backup_policy_of(struct arena *arena, const struct json *description,
                                      bool is_disposable)
{
    const char *skip = annotation(description, BACKUP_SKIP_ANNOTATION);
    const char *consistency = annotation(description, BACKUP_CONSISTENCY_ANNOTATION);
    const char *unknown = str_or(find_unknown_key(json_member(description, "annotations")),
                                 find_unknown_key(json_get(description, "class.annotations")));
    struct backup_policy policy = {
        .group = json_get_string(description, "group"),
        .max_pause = json_get_string(description, "class.parameters.maxPause"),
        .never_pauses =
            str_eq(json_get_string(description, "class.parameters.consistency"), "best-effort") &&
            !str_eq(consistency, "crash")};
    policy.takes_best_effort = policy.never_pauses || str_eq(consistency, "best-effort");
    if (str_eq(skip, "true"))
        policy.why_skipped = "it has the annotation " BACKUP_SKIP_ANNOTATION;
    else if (is_disposable && !str_eq(skip, "false"))
        policy.why_skipped = "it belongs to a pod, or is a read-only copy";
    read_patterns(arena, annotation(description, BACKUP_EXCLUDE_ANNOTATION), &policy);
    if (unknown)
        policy.mistake = arena_printf(arena, "the annotation %.100s means nothing", unknown);
    else if (skip && !str_eq(skip, "true") && !str_eq(skip, "false"))
        policy.mistake = BACKUP_SKIP_ANNOTATION " must be \"true\" or \"false\"";
    else if (consistency && !str_eq(consistency, "best-effort") && !str_eq(consistency, "crash"))
        policy.mistake = BACKUP_CONSISTENCY_ANNOTATION " must be \"crash\" or \"best-effort\"";
    return policy;
}
