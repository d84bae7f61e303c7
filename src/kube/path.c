// The URLs of API objects.
#include <ctype.h>

#include "base/names.h"
#include "base/str.h"
#include "kube/client.h"

const char *kube_escape(struct arena *arena, const char *text)
{
    auto_buf struct buf escaped = {0};
    // As a path segment, these would lead to another object.
    const char *kept = str_eq(text, ".") || str_eq(text, "..") ? "" : "-._~";
    for (; text && *text; text++) {
        if (isalnum((unsigned char)*text) || strchr(kept, *text))
            buf_add_char(&escaped, *text);
        else
            buf_printf(&escaped, "%%%02X", (unsigned char)*text);
    }
    return arena_strdup(arena, buf_text(&escaped));
}

const char *kube_path(struct arena *arena, const char *api_version, const char *plural,
                      const char *namespace, const char *name)
{
    auto_buf struct buf path = {0};
    const char *slash = strchr(api_version, '/');
    if (slash) {
        const char *group = arena_strndup(arena, api_version, (size_t)(slash - api_version));
        buf_printf(&path, "/apis/%s/%s", kube_escape(arena, group), kube_escape(arena, slash + 1));
    } else {
        buf_printf(&path, "/api/%s", kube_escape(arena, api_version));
    }
    if (!str_empty(namespace))
        buf_printf(&path, "/namespaces/%s", kube_escape(arena, namespace));
    buf_printf(&path, "/%s", kube_escape(arena, plural));
    if (!str_empty(name))
        buf_printf(&path, "/%s", kube_escape(arena, name));
    return arena_strdup(arena, path.data);
}

const char *kube_apply_path(struct arena *arena, const char *object_path)
{
    return arena_printf(arena, "%s?force=true&fieldManager=" FIELD_MANAGER, object_path);
}
