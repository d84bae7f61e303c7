#include "volume/parameters.h"

#include <strings.h>

#include "base/str.h"
#include "codec/quantity.h"
#include "codec/times.h"
#include "config/config.h"
#include "volume/backend/backend.h"

#define RESERVED_PREFIX "csi.storage.k8s.io/"
#define FS_TYPE_KEY "csi.storage.k8s.io/fstype"
enum { DEFAULT_PAUSE_MS = 10 * 1000, LONGEST_PAUSE_MS = 10 * 60 * 1000 };

static const char *const *const known_keys[] = {
    [PARAMETERS_OF_VOLUME] = (const char *const[]){"type", "pool", FS_TYPE_KEY, "consistency",
                                                   "maxPause", "keepDeleted", NULL},
    [PARAMETERS_OF_SNAPSHOT] =
        (const char *const[]){"consistency", "maxPause", "keepDeleted", NULL},
    [PARAMETERS_OF_INLINE_VOLUME] = (const char *const[]){"type", "size", NULL},
};

static int refuse_key(const char *key, const char *const *known, struct err *err)
{
    const char *nearest = str_nearest(key, known);
    if (strcasecmp(key, "fstype") == 0 && strv_contains(known, FS_TYPE_KEY))
        nearest = FS_TYPE_KEY;
    if (nearest)
        return err_set(err, -EINVAL, "unknown parameter \"%.100s\"; did you mean \"%s\"?", key,
                       nearest);
    auto_buf struct buf all = {0};
    for (; *known; known++)
        buf_printf(&all, "%s%s", all.length ? ", " : "", *known);
    return err_set(err, -EINVAL, "unknown parameter \"%.100s\"; the known ones are %s", key,
                   buf_text(&all));
}

// Returns what was expected instead, or NULL if the value is good.
static const char *parse_value(const char *key, const char *value, struct arena *arena,
                               struct parameters *ret)
{
    if (str_eq(key, "type")) {
        ret->type = value;
        return backend_exists(value) ? NULL : backend_names(arena);
    }
    if (str_eq(key, "pool")) {
        ret->pool = value;
        bool good = str_eq(value, CONFIG_DEFAULT_POOL) || !config_check_pool_name(value);
        return good ? NULL : "the name of a pool";
    }
    if (str_eq(key, "consistency")) {
        if (str_eq(value, "best-effort"))
            ret->consistency = CONSISTENCY_BEST_EFFORT;
        else if (!str_eq(value, "crash"))
            return "\"crash\" or \"best-effort\"";
        return NULL;
    }
    if (str_eq(key, "maxPause")) {
        bool good = duration_parse(value, &ret->max_pause_ms) && ret->max_pause_ms > 0 &&
                    ret->max_pause_ms <= LONGEST_PAUSE_MS;
        return good ? NULL : "a duration from 1ms to 10m, such as \"30s\"";
    }
    if (str_eq(key, "keepDeleted")) {
        ret->keep_deleted = value;
        return duration_parse(value, &(int64_t){0}) ? NULL : "a duration such as \"24h\", or \"0\"";
    }
    if (str_eq(key, "size"))
        return quantity_parse(value, &ret->bytes) && ret->bytes > 0 ? NULL
                                                                    : "a size such as \"100Mi\"";
    ret->fs_type = str_or(value, NULL);
    return NULL;
}

int parameters_parse(const struct json *object, enum parameters_of of, struct parameters *ret,
                     struct err *err)
{
    auto_arena struct arena arena = {0};
    *ret = (struct parameters){.max_pause_ms = DEFAULT_PAUSE_MS};
    JSON_FOREACH (member, json_is(object, JSON_OBJECT) ? object : NULL) {
        if (!strv_contains(known_keys[of], member->key)) {
            if (str_after(member->key, RESERVED_PREFIX))
                continue;
            return refuse_key(member->key, known_keys[of], err);
        }
        const char *value = str_or(json_string(member), "");
        const char *expected = parse_value(member->key, value, &arena, ret);
        if (expected)
            return err_set(err, -EINVAL, "parameter \"%s\" is \"%.100s\", but must be %s",
                           member->key, value, expected);
    }
    return 0;
}
