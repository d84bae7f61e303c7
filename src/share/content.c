#include "share/content.h"

#include <zlib.h>

#include "base/str.h"
#include "codec/base64.h"
#include "kube/name.h"

uint32_t share_origin(const char *namespace, const char *name)
{
    uLong sum = crc32(0, (const Bytef *)namespace, strlen(namespace) + 1);
    sum = crc32(sum, (const Bytef *)name, strlen(name));
    return sum ? sum : 1;
}

// The API server's rule for keys, checked again because root writes these files. Names that start
// with ".." belong to the layout.
static bool is_file_name(const char *key)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._";
    return *key && strlen(key) <= KUBE_LONGEST_NAME && !key[strspn(key, allowed)] &&
           !str_eq(key, ".") && !str_after(key, "..");
}

static int parse_values(struct arena *arena, const char *text, struct json **ret, struct err *err)
{
    text = str_or(text, "{}");
    if (json_parse(arena, text, strlen(text), ret, err) < 0 || !json_is(*ret, JSON_OBJECT))
        return err_set(err, -EINVAL, "its values cannot be read");
    return 0;
}

static int add_files(struct share_content *content, const struct json *values, bool base64,
                     struct err *err)
{
    JSON_FOREACH (value, values) {
        if (!is_file_name(value->key))
            return err_set(err, -EINVAL, "its key \"%.80s\" cannot be a file's name", value->key);
        // Go writes an empty value that it never allocated as null.
        const char *bytes = json_string(value) ? value->text : "";
        size_t size = json_string(value) ? value->length : 0;
        auto_buf struct buf decoded = {0};
        if (base64) {
            if (!base64_decode(bytes, size, &decoded))
                return err_set(err, -EINVAL, "the value of its key %s is not base64", value->key);
            bytes = buf_text(&decoded);
            size = decoded.length;
        }
        content->files[content->count++] =
            (struct share_file){arena_strdup(&content->arena, value->key),
                                arena_strndup(&content->arena, bytes, size), size};
    }
    return 0;
}

static int fill(struct share_content *content, const struct backing_object *object, struct err *err)
{
    auto_arena struct arena scratch = {0};
    struct json *text, *base64;
    if (parse_values(&scratch, object->text_values, &text, err) < 0 ||
        parse_values(&scratch, object->base64_values, &base64, err) < 0)
        return err_code(err);
    size_t count = text->length + base64->length, total = 0;
    if (count > SHARE_MAX_KEYS)
        return err_set(err, -E2BIG, "it has %zu keys, and a volume holds %d; split it", count,
                       SHARE_MAX_KEYS);
    content->files = arena_alloc(&content->arena, count * sizeof *content->files);
    if (add_files(content, text, false, err) < 0 || add_files(content, base64, true, err) < 0)
        return err_code(err);
    for (size_t i = 0; i < count; i++)
        total += content->files[i].size;
    return total > SHARE_MAX_BYTES ? err_set(err, -E2BIG, "it holds more than 1 MiB; split it") : 0;
}

int share_content_new(const struct backing_object *object, struct share_content **ret,
                      struct err *err)
{
    struct share_content *content = share_content_hold(xzalloc(sizeof *content));
    content->origin = share_origin(object->meta.namespace, object->meta.name);
    if (fill(content, object, err) < 0) {
        share_content_drop(content);
        return err_wrap(err, "%s cannot be shared", object->meta.key);
    }
    *ret = content;
    return 0;
}

struct share_content *share_content_hold(struct share_content *content)
{
    content->references++;
    return content;
}

void share_content_drop(struct share_content *content)
{
    if (!content || --content->references)
        return;
    arena_free(&content->arena);
    free(content);
}
