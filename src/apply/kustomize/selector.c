#include "apply/kustomize/selector.h"

#include <ctype.h>

#include "apply/kustomize/pattern.h"

enum { LONGEST_VALUE = 63, LONGEST_KEY = 253 + 1 + 63 };

struct parser {
    struct build *build;
    const char *field, *at;
    char word[LONGEST_KEY + 1];
};

static _Noreturn void refuse(const struct parser *parser)
{
    build_refuse(parser->build, "%s is not valid; write it like a=b,c!=d,e in (f,g),!h",
                 parser->field);
}

static bool take(struct parser *parser, const char *token)
{
    parser->at += strspn(parser->at, " \t\r\n");
    const char *after = str_after(parser->at, token);
    parser->at = after ? after : parser->at;
    return after != NULL;
}

static const char *take_word(struct parser *parser, bool is_key)
{
    take(parser, "");
    const char *at = parser->at;
    size_t length = 0;
    while (isalnum((unsigned char)at[length]) ||
           (at[length] && strchr(is_key ? "-_./" : "-_.", at[length])))
        length++;
    if (length ? length > (is_key ? LONGEST_KEY : LONGEST_VALUE) || !isalnum(*at) ||
                     !isalnum(at[length - 1])
               : is_key)
        refuse(parser);
    parser->at += length;
    parser->word[length] = '\0';
    return memcpy(parser->word, at, length);
}

static bool read_number(const char *text, long long *ret)
{
    char *end;
    *ret = strtoll(text, &end, 10);
    return *text && !*end;
}

static bool meets_requirement(struct parser *parser, const struct json *labels)
{
    bool negated = take(parser, "!");
    const struct json *label = value_member(parser->build, labels, take_word(parser, true));
    const char *text = value_text(label);
    if (negated)
        return !label;
    negated = take(parser, "!=");
    if (negated || take(parser, "==") || take(parser, "="))
        return (str_eq(take_word(parser, false), text) && label) != negated;
    bool less = take(parser, "<");
    if (less || take(parser, ">")) {
        long long bound, number;
        if (!read_number(take_word(parser, false), &bound))
            refuse(parser);
        build_count_steps(parser->build, label ? label->length / 4 : 0);
        return read_number(text, &number) && (less ? number < bound : number > bound);
    }
    negated = take(parser, "notin");
    if (!negated && !take(parser, "in"))
        return label != NULL;
    bool listed = false;
    if (!take(parser, "("))
        refuse(parser);
    do
        listed |= str_eq(take_word(parser, false), text) && label;
    while (take(parser, ","));
    if (!take(parser, ")"))
        refuse(parser);
    return listed != negated;
}

static bool meets(struct build *build, const struct json *selector, const char *field,
                  const struct json *labels)
{
    struct parser parser;
    parser.build = build;
    parser.field = field;
    parser.at = value_text_of(build, selector, field);
    build_count_steps(build, 4 * strlen(parser.at));
    bool all = true;
    if (take(&parser, "") && *parser.at)
        do
            all &= meets_requirement(&parser, labels);
        while (take(&parser, ","));
    if (*parser.at)
        refuse(&parser);
    return all;
}

bool selector_takes_metadata(struct build *build, const struct json *selector,
                             const struct resource *resource)
{
    const struct json *metadata = resource_metadata(build, resource);
    return meets(build, selector, "labelSelector", value_member(build, metadata, "labels")) &&
           meets(build, selector, "annotationSelector",
                 value_member(build, metadata, "annotations"));
}

static bool takes(struct build *build, const struct json *selector, const char *field,
                  const char *text)
{
    return pattern_matches(build, value_text_of(build, selector, field), text);
}

static bool takes_version(struct build *build, const struct json *selector,
                          const struct resource *resource)
{
    return takes(build, selector, "group", resource->group) &&
           takes(build, selector, "version", resource->version);
}

bool selector_takes_any_identity(struct build *build, const struct json *selector,
                                 const struct resource *resource)
{
    for (const struct identity *id = &resource->id; id; id = id->earlier)
        if (takes(build, selector, "kind", id->kind) && takes(build, selector, "name", id->name) &&
            takes(build, selector, "namespace", id->namespace))
            return takes_version(build, selector, resource);
    return false;
}

bool selector_takes_for_patch(struct build *build, const struct json *selector,
                              const struct resource *resource)
{
    const struct identity *now = &resource->id, *first = resource_original(build, resource);
    return takes(build, selector, "kind", now->kind) &&
           (takes(build, selector, "name", now->name) ||
            takes(build, selector, "name", first->name)) &&
           (takes(build, selector, "namespace", now->scope) ||
            takes(build, selector, "namespace", first->scope)) &&
           takes_version(build, selector, resource) &&
           selector_takes_metadata(build, selector, resource);
}
