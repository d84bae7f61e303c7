#include "controllers/snapshot/secret_template.h"

#include "base/str.h"
#include "kube/name.h"

#define NAME_PARAMETER "csi.storage.k8s.io/snapshotter-secret-name"
#define NAMESPACE_PARAMETER "csi.storage.k8s.io/snapshotter-secret-namespace"

struct token {
    const char *text, *value;
};

// An unknown token stays as it is, and then fails as a name.
static const char *expand(struct arena *arena, const char *template, const struct token *tokens,
                          size_t count)
{
    auto_buf struct buf out = {0};
    while (*template) {
        size_t i = 0;
        while (i < count && !str_after(template, tokens[i].text))
            i++;
        if (i < count) {
            buf_add_text(&out, tokens[i].value);
            template += strlen(tokens[i].text);
        } else {
            buf_add_char(&out, *template ++);
        }
    }
    return arena_strdup(arena, buf_text(&out));
}

int secret_template_resolve(struct arena *arena, const struct json *class_parameters,
                            const struct secret_subject *subject, struct secret_reference *ret,
                            struct err *err)
{
    *ret = (struct secret_reference){0};
    const char *name = json_string(json_member(class_parameters, NAME_PARAMETER));
    const char *namespace = json_string(json_member(class_parameters, NAMESPACE_PARAMETER));
    if (!name && !namespace)
        return 0;
    if (!name || !namespace)
        return err_set(err, -EINVAL, "set both " NAME_PARAMETER " and " NAMESPACE_PARAMETER);

    // The last is the tenant's choice, and so may not pick the namespace.
    const struct token tokens[] = {{"${volumesnapshotcontent.name}", subject->content_name},
                                   {"${volumesnapshot.namespace}", subject->snapshot_namespace},
                                   {"${volumesnapshot.name}", subject->snapshot_name}};
    ret->namespace = expand(arena, namespace, tokens, ARRAY_LEN(tokens) - 1);
    ret->name = expand(arena, name, tokens, ARRAY_LEN(tokens));
    if (!kube_is_label_name(ret->namespace))
        return err_set(err, -EINVAL,
                       NAMESPACE_PARAMETER
                       " gives \"%s\", which is no namespace's name; its tokens "
                       "may be %s and %s",
                       ret->namespace, tokens[0].text, tokens[1].text);
    if (!kube_is_name(ret->name))
        return err_set(err, -EINVAL,
                       NAME_PARAMETER " gives \"%s\", which is no Secret's name; its tokens may be "
                                      "%s, %s and %s",
                       ret->name, tokens[0].text, tokens[1].text, tokens[2].text);
    return 0;
}
