// jsmn finds the tokens, but accepts much that is not JSON. Building the tree checks what it
// skips: the punctuation between tokens, literals and escapes.
#include <assert.h>
#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "base/str.h"
#include "codec/json.h"

#define JSMN_STATIC
#define JSMN_PARENT_LINKS
#include <jsmn.h>

#define TOO_DEEP "JSON is nested more than 100 levels deep"

enum { TOKENS_AT_A_TIME = 256, MOST_FIRST_TOKENS = 4096 };

struct reader {
    struct arena *arena;
    const char *text;
    int length, position;
    const jsmntok_t *token, *end_of_tokens;
    const char *problem;
};

static bool is_space(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

static void skip_space(struct reader *reader)
{
    while (reader->position < reader->length && is_space(reader->text[reader->position]))
        reader->position++;
}

static bool take(struct reader *reader, char expected)
{
    skip_space(reader);
    bool found = reader->position < reader->length && reader->text[reader->position] == expected;
    reader->position += found;
    return found;
}

static size_t put_utf8(char *out, unsigned code)
{
    static const unsigned char first_byte_bits[] = {0, 0x00, 0xc0, 0xe0, 0xf0};
    size_t size = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (size_t i = size - 1; i > 0; i--, code >>= 6)
        out[i] = (char)(0x80 | (code & 0x3f));
    out[0] = (char)(first_byte_bits[size] | code);
    return size;
}

// The four digits have been checked.
static unsigned hex4(const char *digits)
{
    char copy[5] = {digits[0], digits[1], digits[2], digits[3]};
    return (unsigned)strtoul(copy, NULL, 16);
}

// `*in` points after "\u". A lone surrogate becomes U+FFFD, as it does in Kubernetes.
static unsigned read_code_point(const char **in, const char *end)
{
    unsigned code = hex4(*in);
    *in += 4;
    if (code < 0xd800 || code > 0xdfff)
        return code;
    unsigned low = end - *in >= 6 && memcmp(*in, "\\u", 2) == 0 ? hex4(*in + 2) : 0;
    if (code > 0xdbff || low < 0xdc00 || low > 0xdfff)
        return 0xfffd;
    *in += 6;
    return 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
}

static const char *read_string(struct reader *reader, const jsmntok_t *token, size_t *ret_length)
{
    static const char letters[] = "bfnrt", meanings[] = "\b\f\n\r\t";
    const char *in = reader->text + token->start, *end = reader->text + token->end;
    char *text = arena_alloc(reader->arena, (size_t)(end - in) + 1), *out = text;
    while (in < end) {
        char c = *in++;
        if ((unsigned char)c < 0x20)
            return NULL;
        if (c != '\\') {
            *out++ = c;
        } else if ((c = *in++) == 'u') {
            out += put_utf8(out, read_code_point(&in, end));
        } else {
            const char *letter = strchr(letters, c);
            *out++ = letter ? meanings[letter - letters] : c;
        }
    }
    *ret_length = (size_t)(out - text);
    reader->position = token->end + 1;
    return text;
}

static bool skip_digits(const char **text)
{
    size_t count = strspn(*text, "0123456789");
    *text += count;
    return count > 0;
}

// Returns what follows the number that the text starts with, or NULL.
static const char *after_number(const char *text)
{
    text += *text == '-';
    if (*text == '0')
        text++;
    else if (!skip_digits(&text))
        return NULL;
    if (*text == '.' && (text++, !skip_digits(&text)))
        return NULL;
    if (*text == 'e' || *text == 'E') {
        text += 1 + (text[1] == '+' || text[1] == '-');
        if (!skip_digits(&text))
            return NULL;
    }
    return text;
}

static struct json *read_literal(struct reader *reader, const jsmntok_t *token)
{
    struct json *value = json_new_string(reader->arena, reader->text + token->start,
                                         (size_t)(token->end - token->start));
    if (strcmp(value->text, "null") == 0)
        *value = (struct json){.type = JSON_NULL};
    else if (strcmp(value->text, "true") == 0 || strcmp(value->text, "false") == 0)
        value->type = JSON_BOOL;
    else if (after_number(value->text) == value->text + value->length)
        value->type = JSON_NUMBER;
    else
        return NULL;
    reader->position = token->end;
    return value;
}

// The next token, if it starts exactly where the reader stands.
static const jsmntok_t *next_token(struct reader *reader)
{
    skip_space(reader);
    const jsmntok_t *token = reader->token;
    if (token == reader->end_of_tokens ||
        token->start - (token->type == JSMN_STRING) != reader->position)
        return NULL;
    return reader->token++;
}

static const char *read_key(struct reader *reader)
{
    size_t length;
    const jsmntok_t *token = next_token(reader);
    const char *key =
        token && token->type == JSMN_STRING ? read_string(reader, token, &length) : NULL;
    return key && strlen(key) == length && take(reader, ':') ? key : NULL;
}

static struct json *read_value(struct reader *reader, int depth);

static struct json *read_container(struct reader *reader, enum json_type type, int depth)
{
    if (depth >= JSON_MAX_DEPTH) {
        reader->problem = TOO_DEEP;
        return NULL;
    }
    char closing = type == JSON_OBJECT ? '}' : ']';
    struct json *container = json_new(reader->arena, type);
    reader->position++;
    if (take(reader, closing))
        return container;
    do {
        const char *key = NULL;
        if (type == JSON_OBJECT && !(key = read_key(reader)))
            return NULL;
        struct json *child = read_value(reader, depth + 1);
        if (!child)
            return NULL;
        child->key = key;
        json_append(container, child);
    } while (take(reader, ','));
    return take(reader, closing) ? container : NULL;
}

static struct json *read_value(struct reader *reader, int depth)
{
    const jsmntok_t *token = next_token(reader);
    if (!token)
        return NULL;
    if (token->type == JSMN_PRIMITIVE)
        return read_literal(reader, token);
    if (token->type != JSMN_STRING)
        return read_container(reader, token->type == JSMN_OBJECT ? JSON_OBJECT : JSON_ARRAY, depth);
    struct json *value = json_new(reader->arena, JSON_STRING);
    value->text = read_string(reader, token, &value->length);
    return value->text ? value : NULL;
}

// A level of objects takes two tokens: the object and a key.
static bool is_too_deep(const jsmntok_t *tokens, int innermost)
{
    int steps = 0;
    for (; tokens && innermost >= 0 && steps <= 2 * JSON_MAX_DEPTH; steps++)
        innermost = tokens[innermost].parent;
    return steps > 2 * JSON_MAX_DEPTH;
}

static int finish_reading(struct reader *reader, struct json *value, struct json **ret,
                          struct err *err)
{
    skip_space(reader);
    if (!value || reader->position != reader->length)
        return err_set(err, -EINVAL, "%s at byte %d", reader->problem, reader->position);
    *ret = value;
    return 0;
}

int json_parse(struct arena *arena, const char *text, size_t length, struct json **ret,
               struct err *err)
{
    if (length > INT_MAX / 2)
        return err_set(err, -EFBIG, "JSON of %zu bytes is too large", length);
    jsmn_parser parser;
    jsmn_init(&parser);
    auto_free jsmntok_t *tokens = NULL;
    int count = JSMN_ERROR_NOMEM;
    // After JSMN_ERROR_NOMEM, jsmn resumes where it stopped. Its time grows with the square of the
    // depth, so it gets a few tokens at a time, and the depth is checked in between.
    for (size_t room = 0, allowed = 0; count == JSMN_ERROR_NOMEM;) {
        if (is_too_deep(tokens, parser.toksuper))
            return err_set(err, -EINVAL, TOO_DEEP " at byte %u", parser.pos);
        if (allowed == room) {
            size_t guess = length / 16 + 64;
            room = room ? room * 2 : guess < MOST_FIRST_TOKENS ? guess : MOST_FIRST_TOKENS;
            tokens = xrealloc(tokens, room * sizeof *tokens);
        }
        allowed = room - allowed > TOKENS_AT_A_TIME ? allowed + TOKENS_AT_A_TIME : room;
        count = jsmn_parse(&parser, text, length, tokens, (unsigned)allowed);
    }
    if (count < 0)
        return err_set(err, -EINVAL, "invalid JSON at byte %u", parser.pos);

    struct reader reader = {arena, text, (int)length, 0, tokens, tokens + count, "invalid JSON"};
    struct json *value = read_value(&reader, 0);
    return finish_reading(&reader, value, ret, err);
}

// A container whose children are still text. Until they are made, its `last` points at itself.
struct lazy_container {
    struct json value;
    struct arena *arena;
    const char *text;
    int text_length;
};

static bool scan_string(struct reader *reader, bool is_key)
{
    const char *in = reader->text + reader->position, *end = reader->text + reader->length;
    while (in < end && *in != '"') {
        char c = *in++;
        if ((unsigned char)c < 0x20)
            return false;
        if (c != '\\')
            continue;
        if (in == end || !*in || !strchr("u\"\\/bfnrt", *in))
            return false;
        if (*in++ != 'u')
            continue;
        if (end - in < 4 || (is_key && memcmp(in, "0000", 4) == 0))
            return false;
        for (int digit = 0; digit < 4; digit++)
            if (!isxdigit((unsigned char)*in++))
                return false;
    }
    reader->position = (int)(in - reader->text);
    return take(reader, '"');
}

static bool scan_literal(struct reader *reader)
{
    const char *text = reader->text + reader->position;
    const char *word = *text == 'n' ? "null" : *text == 't' ? "true" : "false";
    const char *after = isalpha((unsigned char)*text) ? str_after(text, word) : after_number(text);
    if (after)
        reader->position += (int)(after - text);
    return after != NULL;
}

// Checks a value and moves past it. `size` gets the number of its children.
static bool scan_value(struct reader *reader, int depth, jsmntok_t *ret)
{
    skip_space(reader);
    *ret = (jsmntok_t){.type = JSMN_PRIMITIVE, .start = reader->position};
    bool valid, is_object = take(reader, '{');
    if (is_object || take(reader, '[')) {
        ret->type = is_object ? JSMN_OBJECT : JSMN_ARRAY;
        if (depth >= JSON_MAX_DEPTH) {
            reader->problem = TOO_DEEP;
            return false;
        }
        for (valid = true; valid && !take(reader, is_object ? '}' : ']'); ret->size++)
            valid = (!ret->size || take(reader, ',')) &&
                    (!is_object ||
                     (take(reader, '"') && scan_string(reader, true) && take(reader, ':'))) &&
                    scan_value(reader, depth + 1, &(jsmntok_t){0});
    } else if (take(reader, '"')) {
        ret->type = JSMN_STRING;
        ret->start++;
        valid = scan_string(reader, false);
    } else {
        valid = scan_literal(reader);
    }
    ret->end = reader->position - (ret->type == JSMN_STRING);
    return valid;
}

static struct json *read_lazily(struct reader *reader)
{
    jsmntok_t token;
    if (!scan_value(reader, 0, &token))
        return NULL;
    if (token.type == JSMN_PRIMITIVE)
        return read_literal(reader, &token);
    if (token.type == JSMN_STRING) {
        struct json *value = json_new(reader->arena, JSON_STRING);
        value->text = read_string(reader, &token, &value->length);
        return value;
    }
    struct lazy_container *lazy = ARENA_NEW(reader->arena, struct lazy_container);
    *lazy = (struct lazy_container){{.type = token.type == JSMN_OBJECT ? JSON_OBJECT : JSON_ARRAY,
                                     .length = (size_t)token.size,
                                     .last = token.size ? &lazy->value : NULL},
                                    reader->arena,
                                    reader->text + token.start,
                                    token.end - token.start};
    return &lazy->value;
}

// The text has been checked, so nothing here fails.
struct json *json_make_children(struct json *container)
{
    const struct lazy_container *lazy = (struct lazy_container *)container;
    struct reader reader = {
        .arena = lazy->arena, .text = lazy->text, .length = lazy->text_length, .position = 1};
    container->last = NULL;
    container->length = 0;
    do {
        const char *key = NULL;
        if (container->type == JSON_OBJECT) {
            jsmntok_t token;
            scan_value(&reader, 0, &token);
            key = read_string(&reader, &token, &(size_t){0});
            take(&reader, ':');
        }
        struct json *child = read_lazily(&reader);
        assert(child);
        child->key = key;
        json_append(container, child);
    } while (take(&reader, ','));
    return container->first;
}

int json_parse_lazily(struct arena *arena, const char *text, size_t length, struct json **ret,
                      struct err *err)
{
    if (length < JSON_LAZY_FROM_BYTES || length > INT_MAX / 2)
        return json_parse(arena, text, length, ret, err);
    struct reader reader = {
        .arena = arena, .text = text, .length = (int)length, .problem = "invalid JSON"};
    struct json *value = read_lazily(&reader);
    return finish_reading(&reader, value, ret, err);
}

struct json *json_parse_or_null(struct arena *arena, const char *text)
{
    struct json *tree = NULL;
    struct err ignored;
    return text && json_parse(arena, text, strlen(text), &tree, &ignored) == 0 ? tree : NULL;
}
