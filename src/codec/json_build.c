// The template language of json_build. Templates are literals, so a malformed one aborts.
#include <assert.h>
#include <ctype.h>
#include <inttypes.h>

#include "base/str.h"
#include "codec/json.h"

struct builder {
    struct arena *arena;
    const char *rest;
    va_list args;
};

static bool take(struct builder *builder, const char *expected)
{
    while (*builder->rest == ' ')
        builder->rest++;
    const char *after = *builder->rest == *expected ? str_after(builder->rest, expected) : NULL;
    if (after)
        builder->rest = after;
    return after != NULL;
}

static struct json *new_literal(struct arena *arena, enum json_type type, const char *text)
{
    struct json *value = json_new(arena, type);
    value->text = text;
    value->length = strlen(text);
    return value;
}

static struct json *build_word(struct builder *builder)
{
    bool quoted = take(builder, "'");
    size_t length = strcspn(builder->rest, quoted ? "'" : " ,:]}");
    assert(quoted ? builder->rest[length] : length > 0);
    struct json *value = json_new_string(builder->arena, builder->rest, length);
    builder->rest += length + quoted;
    if (quoted)
        return value;
    if (str_eq(value->text, "null"))
        *value = (struct json){.type = JSON_NULL};
    else if (str_eq(value->text, "true") || str_eq(value->text, "false"))
        value->type = JSON_BOOL;
    else if (isdigit((unsigned char)value->text[0]))
        value->type = JSON_NUMBER;
    return value;
}

static struct json *build_value(struct builder *builder);

static struct json *build_container(struct builder *builder, enum json_type type)
{
    struct json *container = json_new(builder->arena, type);
    while (!take(builder, type == JSON_OBJECT ? "}" : "]")) {
        const char *key = NULL;
        if (type == JSON_OBJECT) {
            key = json_string(build_value(builder));
            bool has_colon = take(builder, ":");
            assert(key && has_colon);
        }
        struct json *child = build_value(builder);
        if (child) {
            child->key = key;
            json_append(container, child);
        }
        take(builder, ",");
    }
    return container;
}

static struct json *build_value(struct builder *builder)
{
    struct arena *arena = builder->arena;
    if (take(builder, "{"))
        return build_container(builder, JSON_OBJECT);
    if (take(builder, "["))
        return build_container(builder, JSON_ARRAY);
    if (take(builder, "%p"))
        return json_copy(arena, va_arg(builder->args, const struct json *));
    if (take(builder, "%d"))
        return new_literal(arena, JSON_BOOL, va_arg(builder->args, int) ? "true" : "false");
    if (take(builder, "%ld"))
        return new_literal(arena, JSON_NUMBER,
                           arena_printf(arena, "%" PRId64, va_arg(builder->args, int64_t)));
    if (take(builder, "%s")) {
        const char *text = va_arg(builder->args, const char *);
        return text ? json_new_string(arena, text, strlen(text)) : NULL;
    }
    assert(*builder->rest != '%');
    return build_word(builder);
}

struct json *json_build(struct arena *arena, const char *template, ...)
{
    struct builder builder = {.arena = arena, .rest = template};
    va_start(builder.args, template);
    struct json *value = build_value(&builder);
    va_end(builder.args);
    assert(!*builder.rest);
    return value;
}
