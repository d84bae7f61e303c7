#include "apply/render/catalog.h"

#include "apply/render/embedded.h"
#include "base/log.h"
#include "base/str.h"
#include "codec/yaml.h"

struct catalog catalog_load(struct arena *arena)
{
    struct json *files = embedded_files(arena), *bundles = json_new(arena, JSON_OBJECT), *documents;
    JSON_FOREACH (file, files) {
        if (!str_ends_with(file->key, "/bundle.yaml"))
            continue;
        struct err err = {.msg = "a bundle.yaml is empty"};
        if (yaml_read(arena, file->key, file->text, file->length, &documents, &err) < 0 ||
            !documents->first) {
            log_error("this build is broken: %s", err.msg);
            abort();
        }
        json_set(bundles, arena_strndup(arena, file->key, strcspn(file->key, "/")),
                 documents->first);
    }
    return (struct catalog){files, bundles};
}

const char *catalog_find_platform(const struct catalog *catalog, const char *field,
                                  const char *text)
{
    JSON_FOREACH (bundle, catalog->bundles) {
        const char *start = json_string(json_member(json_member(bundle, "platform"), field));
        if (start && text && str_after(text, start))
            return json_get_string(bundle, "platform.name");
    }
    return NULL;
}

int catalog_check_name(const struct json *known, const char *what, const char *name,
                       struct err *err)
{
    if (json_member(known, name))
        return 0;
    auto_buf struct buf names = {0};
    JSON_FOREACH (member, known)
        buf_printf(&names, "%s%s", names.length ? ", " : "", member->key);
    return err_set(err, -EINVAL, "there is no %s \"%.80s\"; %s%s", what, name,
                   names.length ? "choose from " : "there are none", buf_text(&names));
}
