// The URLs of API objects.
#include <ctype.h>

#include "base/names.h"
#include "base/str.h"
#include "kube/client/client.h"

static void add_escaped(struct buf *out, const char *text, size_t length)
{
    // As a path segment, "." and ".." would lead to another object.
    const char *kept = length <= 2 && strspn(text, ".") >= length ? "" : "-._~";
    for (const char *end = text + length; text < end; text++) {
        if (isalnum((unsigned char)*text) || strchr(kept, *text))
            buf_add_char(out, *text);
        else
            buf_printf(out, "%%%02X", (unsigned char)*text);
    }
}

const char *kube_escape(struct arena *arena, const char *text)
{
    auto_buf struct buf escaped = {0};
    if (text)
        add_escaped(&escaped, text, strlen(text));
    return arena_strdup(arena, buf_text(&escaped));
}

static void add_segment(struct buf *path, const char *prefix, const char *segment)
{
    buf_add_text(path, prefix);
    add_escaped(path, segment, strlen(segment));
}

const char *kube_path(struct arena *arena, const char *api_version, const char *plural,
                      const char *namespace, const char *name)
{
    auto_buf struct buf path = {0};
    const char *slash = strchr(api_version, '/');
    buf_add_text(&path, slash ? "/apis/" : "/api");
    if (slash)
        add_escaped(&path, api_version, (size_t)(slash - api_version));
    add_segment(&path, "/", slash ? slash + 1 : api_version);
    if (!str_empty(namespace))
        add_segment(&path, "/namespaces/", namespace);
    add_segment(&path, "/", plural);
    if (!str_empty(name))
        add_segment(&path, "/", name);
    return arena_strdup(arena, path.data);
}

const char *kube_apply_path(struct arena *arena, const char *object_path)
{
    return arena_printf(arena, "%s?force=true&fieldManager=" FIELD_MANAGER, object_path);
}

bool kube_path_is_whole_list(const char *path)
{
    const char *end = path + strcspn(path, "?"), *rest = str_after(path, "/api/");
    int version_parts = rest ? 1 : 2; // "v1/", or "GROUP/VERSION/"
    rest = rest ? rest : str_after(path, "/apis/");
    for (; rest && version_parts > 0; version_parts--) {
        rest = memchr(rest, '/', (size_t)(end - rest));
        rest = rest ? rest + 1 : NULL;
    }
    if (!rest || rest == end || end[-1] == '/' || strstr(end, "limit="))
        return false;
    size_t slashes = 0;
    for (const char *at = rest; at < end; at++)
        slashes += *at == '/';
    return slashes == 0 || (slashes == 2 && str_after(rest, "namespaces/"));
}
