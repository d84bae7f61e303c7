#include "controllers/snapshot/secret_template.h"

#include "base/str.h"
#include "kube/name.h"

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
    const char *prefix = subject->is_group ? "csi.storage.k8s.io/group-" : "csi.storage.k8s.io/";
    const char *kind = subject->is_group ? "${volumegroupsnapshot" : "${volumesnapshot";
    const char *name_key = str_join(arena, prefix, "snapshotter-secret-name", NULL);
    const char *namespace_key = str_join(arena, prefix, "snapshotter-secret-namespace", NULL);
    const char *name = json_string(json_member(class_parameters, name_key));
    const char *namespace = json_string(json_member(class_parameters, namespace_key));
    if (!name && !namespace)
        return 0;
    if (!name || !namespace)
        return err_set(err, -EINVAL, "set both %s and %s", name_key, namespace_key);

    // The last is the tenant's choice, and so may not pick the namespace.
    const struct token tokens[] = {
        {str_join(arena, kind, "content.name}", NULL), subject->content_name},
        {str_join(arena, kind, ".namespace}", NULL), subject->snapshot_namespace},
        {str_join(arena, kind, ".name}", NULL), subject->snapshot_name}};
    ret->namespace = expand(arena, namespace, tokens, ARRAY_LEN(tokens) - 1);
    ret->name = expand(arena, name, tokens, ARRAY_LEN(tokens));
    if (!kube_is_label_name(ret->namespace))
        return err_set(err, -EINVAL,
                       "%s gives \"%s\", which is no namespace's name; its tokens "
                       "may be %s and %s",
                       namespace_key, ret->namespace, tokens[0].text, tokens[1].text);
    if (!kube_is_name(ret->name))
        return err_set(err, -EINVAL,
                       "%s gives \"%s\", which is no Secret's name; its tokens may be "
                       "%s, %s and %s",
                       name_key, ret->name, tokens[0].text, tokens[1].text, tokens[2].text);
    return 0;
}
