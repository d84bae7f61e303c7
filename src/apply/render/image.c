#include "apply/render/image.h"

#include "base/str.h"
#include "codec/yaml.h"

struct image image_parse(struct arena *arena, const char *reference)
{
    char *name = arena_strdup(arena, reference), *digest = strchr(name, '@');
    if (digest)
        *digest++ = '\0';
    char *tag = strrchr(name, ':');
    if (tag && strchr(tag, '/')) // a registry's port
        tag = NULL;
    if (tag)
        *tag++ = '\0';
    return (struct image){name, str_or(tag, NULL), str_or(digest, NULL)};
}

const char *image_format(struct arena *arena, struct image image)
{
    return arena_printf(arena, "%s%s%s%s%s", image.name, image.tag ? ":" : "",
                        str_or(image.tag, ""), image.digest ? "@" : "", str_or(image.digest, ""));
}

int image_references_read(struct arena *arena, const char *path, struct json **ret, struct err *err)
{
    struct json *stream;
    if (yaml_read_mapping_file(arena, path, &stream, err) < 0)
        return err_code(err);
    const struct json *tags = json_get(stream, "spec.tags");
    if (!json_is(tags, JSON_ARRAY))
        return err_set(err, -EINVAL, "%s: expected an ImageStream with spec.tags", path);
    *ret = json_new(arena, JSON_OBJECT);
    JSON_FOREACH (tag, tags) {
        struct json *reference = json_copy(arena, json_get(tag, "from.name"));
        if (!json_get_string(tag, "name") || !json_string(reference))
            return err_set(err, -EINVAL, "%s:%u: a tag needs name and from.name", path, tag->line);
        reference->key = json_get_string(tag, "name");
        json_append(*ret, reference);
    }
    return 0;
}

static const char *without_registry(const char *name)
{
    size_t length = strcspn(name, "/");
    bool is_host = strcspn(name, ".:") < length || str_after(name, "localhost/");
    return name[length] && is_host ? name + length + 1 : name;
}

int image_choose(struct arena *arena, const struct config_bundles *settings,
                 const struct json *references, const struct json *pinned, const char **ret,
                 struct err *err)
{
    const char *reference =
        str_or(json_string(json_member(settings->images, pinned->key)),
               str_or(json_string(json_member(references, pinned->key)), pinned->text));
    *ret = NULL;
    if (!reference)
        return 0;
    struct image image = image_parse(arena, reference);
    if (!image.digest && (!image.tag || str_eq(image.tag, "latest")))
        return err_set(err, -EINVAL,
                       "image %s: \"%s\" is not pinned; give a digest, or a tag other than latest",
                       pinned->key, reference);
    const char *mirror = settings->registry_mirror;
    if (mirror && !str_ends_with(mirror, "/"))
        mirror = arena_printf(arena, "%s/", mirror);
    if (mirror && !str_after(image.name, mirror))
        image.name = arena_printf(arena, "%s%s", mirror, without_registry(image.name));
    *ret = image_format(arena, image);
    return 0;
}
