#include "kube/name.h"

#include "base/str.h"

static size_t label_length(const char *text)
{
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-");
    return length > 0 && text[0] != '-' && text[length - 1] != '-' ? length : 0;
}

bool kube_is_label_name(const char *text)
{
    size_t length = label_length(text);
    return length > 0 && length <= KUBE_LONGEST_LABEL && !text[length];
}

bool kube_is_name(const char *text)
{
    if (strlen(text) > KUBE_LONGEST_NAME)
        return false;
    for (;;) {
        size_t length = label_length(text);
        if (length == 0 || text[length] != '.')
            return length > 0 && !text[length];
        text += length + 1;
    }
}

const char *kube_name_prefix(struct arena *arena, const char *name, size_t length)
{
    length = strnlen(name, length);
    while (length > 0 && strchr("-.", name[length - 1]))
        length--;
    return arena_strndup(arena, name, length);
}

const char *kube_key(struct arena *arena, const char *namespace, const char *name)
{
    if (!name || str_empty(namespace))
        return arena_strdup(arena, name);
    return str_join(arena, namespace, "/", name, NULL);
}
