#include "apply/kustomize/value.h"

#include <math.h>

#include "apply/kustomize/pattern.h"
#include "apply/kustomize/resource.h"
#include "codec/yaml_scalar.h"

bool value_is_absent(const struct json *value)
{
    return !value || value->type == JSON_NULL;
}

const char *value_text(const struct json *value)
{
    return value && value->text ? value->text : "";
}

struct json *value_member(struct build *build, const struct json *object, const char *key)
{
    if (json_is(object, JSON_OBJECT))
        JSON_FOREACH (member, object)
            if (build_same(build, member->key, key))
                return member;
    return NULL;
}

const char *value_text_of(struct build *build, const struct json *object, const char *key)
{
    const struct json *member = value_member(build, object, key);
    return value_is_absent(member) ? "" : value_text(member);
}

struct json *value_mapping(struct build *build, struct json *object, const char *key)
{
    struct json *mapping = value_member(build, object, key);
    if (value_is_absent(mapping))
        value_put(build, object, key, mapping = value_new(build, JSON_OBJECT));
    if (mapping->type != JSON_OBJECT)
        build_refuse(build, "%s must be a mapping", key);
    return mapping;
}

bool value_equal(struct build *build, const struct json *a, const struct json *b)
{
    if (!b || a->type != b->type || a->length != b->length ||
        !build_same(build, value_text(a), value_text(b)))
        return false;
    const struct json *parallel = b->first;
    JSON_FOREACH (child, a) {
        if (!value_equal(build, child,
                         a->type == JSON_OBJECT ? value_member(build, b, child->key) : parallel))
            return false;
        parallel = parallel->next;
    }
    return true;
}

// What kubectl makes of the text without quotes. Its text lasts until the next call.
static struct json resolve(struct build *build, const char *text)
{
    text = text ? text : "";
    bool numeric = *text && strchr("0123456789+-.", *text);
    size_t length = strnlen(text, numeric ? 400 : 6);
    if (length == (numeric ? 400 : 6) || !(numeric || strchr("~nNyYtTfFoO", *text)) ||
        (*text == '.' && strchr(text, '_')))
        return (struct json){.type = JSON_STRING};
    build_count_steps(build, 50 + length);
    arena_free(&build->scratch);
    const struct json *resolved = yaml_scalar_resolve(&build->scratch, text);
    return resolved ? *resolved : (struct json){.type = JSON_NUMBER}; // infinity has no text
}

static bool is_time(struct build *build, const char *text)
{
    return text && strspn(text, "0123456789") == 4 && text[4] == '-' && strnlen(text, 40) < 40 &&
           pattern_finds(build,
                         "^.{5}(0?[1-9]|1[0-2])-(0?[1-9]|[12]\\d|3[01])($|[Tt]\\d+:\\d+:[\\d.]+"
                         "(Z|[-+]\\d\\d:\\d\\d)$| \\d+:\\d+:[\\d.]+$)",
                         text);
}

enum json_type value_plain_type(struct build *build, const char *text)
{
    enum json_type type = resolve(build, text).type;
    if (type == JSON_BOOL && strlen(text) < strlen("true")) // yes, no, on and off
        return JSON_STRING;
    return is_time(build, text) ? JSON_NUMBER : type;
}

// Whether a YAML writer would quote the text.
static bool needs_quotes(struct build *build, const struct json *value)
{
    const char *text = value->text;
    build_count_steps(build, 4 + value->length / 4);
    return resolve(build, text).type != JSON_STRING || strchr(" !\"#%&'*,>@[]`{|}", *text) ||
           strchr(text, '\n') || strstr(text, ": ") || strstr(text, " #") ||
           strchr(" :", text[value->length - 1]) || is_time(build, text);
}

struct json *value_new(struct build *build, enum json_type type)
{
    struct json *value = build_alloc(build, sizeof *value);
    value->type = type;
    return value;
}

struct json *value_new_bytes(struct build *build, const char *text, size_t length)
{
    struct json *value = value_new(build, JSON_STRING);
    build_count_bytes(build, length); // it is shared here, but not once it is written
    value->text = text;
    value->length = length;
    value->line = needs_quotes(build, value) ? VALUE_QUOTED : 0;
    return value;
}

struct json *value_new_text(struct build *build, const char *text)
{
    return value_new_bytes(build, text, strlen(text));
}

struct json *value_copy(struct build *build, const struct json *value, size_t depth)
{
    if (depth + !value_is_scalar(value) > JSON_MAX_DEPTH)
        build_refuse(build, "the result is nested more than 100 levels deep");
    struct json *copy = value_new(build, value->type);
    copy->line = value->line;
    copy->key = value->key;
    copy->text = value->text;
    copy->length = value->text ? value->length : 0;
    build_count_bytes(build, copy->length + (copy->key ? strlen(copy->key) : 0));
    JSON_FOREACH (child, value)
        json_append(copy, value_copy(build, child, depth + 1));
    return copy;
}

void value_assign(struct build *build, struct json *value, const struct json *source)
{
    struct json fresh = *source, *twin = value;
    bool scalars = value_is_scalar(value) && value_is_scalar(source);
    unsigned quoted = scalars ? value->line & (VALUE_QUOTED | YAML_FOLDED) : 0;
    do {
        struct json *next = scalars ? twin->last : NULL;
        build_count_bytes(build, 1 + fresh.length);
        twin->type = quoted ? JSON_STRING : fresh.type;
        twin->line = (twin->line & YAML_LINE_MASK) | quoted | (fresh.line & VALUE_UNTYPED);
        twin->text = fresh.text;
        twin->length = fresh.length;
        twin->first = fresh.first;
        twin->last = value_is_scalar(&fresh) ? next : fresh.last;
        twin = next;
    } while (twin && twin != value);
}

void value_put(struct build *build, struct json *object, const char *key, struct json *value)
{
    size_t length = strlen(key);
    build_count_steps(build, (1 + object->length) * (1 + length / 8));
    build_count_bytes(build, value ? length : 0);
    json_set(object, key, value);
}

void value_set_text(struct build *build, struct json *object, const char *key, const char *text)
{
    struct json *member = value_member(build, object, key), *value = value_new_text(build, text);
    if (member)
        value_assign(build, member, value);
    else
        value_put(build, object, key, value);
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp((*(struct json *const *)a)->key, (*(struct json *const *)b)->key);
}

void value_sort(struct build *build, struct json *value)
{
    JSON_FOREACH (child, value)
        value_sort(build, child);
    if (value->type != JSON_OBJECT || value->length < 2)
        return;
    struct json **members = build_alloc(build, value->length * sizeof(struct json *));
    size_t count = 0;
    JSON_FOREACH (member, value)
        members[count++] = member;
    qsort(members, count, sizeof(struct json *), compare_keys);
    value->first = members[0];
    value->last = members[count - 1];
    for (size_t i = 0; i < count; i++)
        members[i]->next = i + 1 < count ? members[i + 1] : NULL;
}

void value_check_key(struct build *build, const char *key)
{
    if (value_plain_type(build, key) != JSON_STRING)
        build_note(build, "refuse a key that is a number, a boolean or null");
}

void value_import(struct build *build, struct json *value)
{
    unsigned style = value->line;
    value->line &= value_is_scalar(value) ? ~YAML_PLAIN_KEY : YAML_LINE_MASK;
    build->place.line = style & YAML_LINE_MASK;
    if (style & YAML_PLAIN_KEY && value->key)
        value_check_key(build, value->key);
    if (style & YAML_PLAIN)
        value->type = value_plain_type(build, value->text);
    else if (value->type == JSON_STRING)
        value->line |= VALUE_QUOTED;
    JSON_FOREACH (child, value)
        value_import(build, child);
}

// Kustomize writes a time anew, as RFC 3339.
static const char *settle_time(struct build *build, const struct json *value)
{
    const char *text = value->text;
    if (!pattern_finds(build, "^.{5}\\d\\d-\\d\\d($|T\\d\\d:\\d\\d:\\d\\d(\\.\\d{0,8}[1-9])?[-+Z])",
                       text) ||
        pattern_finds(build, "^.{5}(02-(29|3)|(0[469]|11)-31)|[-+]00:00$", text))
        build_refuse(build, "kustomize may rewrite the time in %s; quote it",
                     str_or(value->key, "a list"));
    return strchr(text, 'T') ? text : build_printf(build, "%sT00:00:00Z", text);
}

// Kustomize's YAML writer misjudges which line breaks of a folded block need an empty line: it
// looks at the start of the text, and not at the next line. Such text gains or loses line breaks.
static void refold(struct build *build, struct json *value)
{
    const char *text = value->text, *end = text + value->length;
    for (const char *at = text; at < end; at++) {
        unsigned char c = (unsigned char)*at;
        if ((c < ' ' && c != '\n' && c != '\t') || c >= 0xf0 || (c == ' ' && strchr("\n", at[1])))
            return; // it writes such text in quotes
    }
    char *out = build_alloc(build, 2 * value->length + 1);
    bool doubles = !strchr(" \t", text[strspn(text, "\n")]);
    value->text = out;
    for (const char *line = text, *next; line < end; line = next) {
        size_t length = strcspn(line, "\n"), breaks = strspn(line + length, "\n");
        next = line + length + breaks;
        out = mempcpy(out, line, length);
        if (breaks && !strchr(" \t\n", *line) && (*next || breaks > 1)) {
            breaks += doubles;
            if (!strchr(" \t", *next) && !--breaks)
                *out++ = ' ';
        }
        out = (char *)memset(out, '\n', breaks) + breaks;
    }
    value->length = (size_t)(out - value->text);
}

static void settle_scalar(struct build *build, struct json *value, enum settling how)
{
    if (how == SETTLE_AS_ITEM && value->type == JSON_NUMBER && is_time(build, value->text))
        return; // that depends on the rest of the tree
    unsigned kept = YAML_LINE_MASK | (how == SETTLE_AS_ITEM ? YAML_PLAIN : 0);
    if (how != SETTLE_AS_ITEM && value->line & YAML_FOLDED && value->type == JSON_STRING)
        refold(build, value);
    if (how != SETTLE_AS_ITEM && value->line & YAML_IN_FLOW && value->text && !value->length)
        value->type = JSON_STRING; // {key: } is written as {key: ''}
    const char *text = value->text;
    if (how == SETTLE_FINALLY && text && memmem(text, value->length, "\xc2\x85", 2))
        build_note(build, "turn the character U+0085 into a space, which Orlop does not");
    if (how == SETTLE_AS_YAML && value->type == JSON_NUMBER && text &&
        strspn(text, "-0123456789") > 15 && fabs(strtod(text, NULL)) >= 0x1p53)
        build_note(build, "round a number past 2^53 in a JSON patch, which Orlop does not");
    if (value->type == JSON_NULL) {
        text = how == SETTLE_FINALLY ? NULL : "null";
    } else if (value->type == JSON_NUMBER && is_time(build, text)) {
        text = settle_time(build, value);
        value->type = JSON_STRING;
    } else if (value->type != JSON_STRING) {
        const char *canonical = resolve(build, value_text(value)).text;
        if (!canonical)
            build_refuse(build, "JSON has no infinity or NaN; quote the value");
        text = str_eq(canonical, text) ? text : build_printf(build, "%s", canonical);
    }
    if (text != value->text)
        value->length = text ? strlen(text) : 0;
    value->text = text;
    value->last = NULL;
    value->line &= kept;
    if (value->type == JSON_STRING && how != SETTLE_FINALLY &&
        (how != SETTLE_AS_YAML || needs_quotes(build, value)))
        value->line |= VALUE_QUOTED;
}

static void keep_meaning(struct build *build, struct json *value, bool must_be_text)
{
    struct json theirs = *value;
    build->place.line = value->line & YAML_LINE_MASK;
    if (value->line & YAML_FOLDED) {
        refold(build, &theirs);
        if (!str_eq(theirs.text, value->text))
            build_note(build, "change the line breaks of this folded block; use |");
    } else if (value->type == JSON_NUMBER && is_time(build, value->text)) {
        value->type = JSON_STRING;
        if (!pattern_finds(build, "-\\d\\d-\\d\\dT\\d\\d:\\d\\d:\\d\\dZ", value->text))
            build_note(build, "write this time anew; quote it");
    } else if (value->type == JSON_NULL && value->line & YAML_IN_FLOW && !value->length) {
        build_note(build, "read this as empty text; write null");
    } else if (value->type == JSON_STRING && value->line & YAML_PLAIN && !must_be_text &&
               resolve(build, value->text).type == JSON_BOOL) {
        value->type = JSON_BOOL;
        build_note(build, "read this as text; write true or false, or quote it");
    }
    value->line &= YAML_LINE_MASK;
}

void value_settle(struct build *build, struct json *value, enum settling how)
{
    build_count_steps(build, 2);
    if (how == SETTLE_FINALLY && str_eq(value->key, HISTORY_ANNOTATION))
        build_refuse(build, "a copy of metadata.annotations would hold kustomize's own; copy "
                            "single annotations");
    if (value_is_scalar(value))
        settle_scalar(build, value, how);
    JSON_FOREACH (child, value) {
        if (how == SETTLE_FINALLY && !build->exact && value_is_scalar(child))
            keep_meaning(
                build, child,
                str_eq(child->key, "value")
                    ? value_member(build, value, "name") != NULL
                    : words_contain("data stringData labels matchLabels annotations args command",
                                    str_or(value->key, "-")));
        value_settle(build, child, how);
    }
}
