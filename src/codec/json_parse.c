// jsmn finds the tokens, but accepts much that is not JSON. Building the tree checks what it
// skips: the punctuation between tokens, literals and escapes.
#include <limits.h>
#include <string.h>

#include "codec/json.h"

#define JSMN_STATIC
#define JSMN_PARENT_LINKS
#include <jsmn.h>

#define TOO_DEEP "JSON is nested more than 100 levels deep"

enum { TOKENS_AT_A_TIME = 256 };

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
    static const unsigned char lead[] = {0, 0x00, 0xc0, 0xe0, 0xf0};
    size_t size = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (size_t i = size - 1; i > 0; i--, code >>= 6)
        out[i] = (char)(0x80 | (code & 0x3f));
    out[0] = (char)(lead[size] | code);
    return size;
}

// jsmn has checked the four digits.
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

static bool is_number(const char *text)
{
    text += *text == '-';
    if (*text == '0')
        text++;
    else if (!skip_digits(&text))
        return false;
    if (*text == '.' && (text++, !skip_digits(&text)))
        return false;
    if (*text == 'e' || *text == 'E') {
        text += 1 + (text[1] == '+' || text[1] == '-');
        if (!skip_digits(&text))
            return false;
    }
    return !*text;
}

static struct json *read_literal(struct reader *reader, const jsmntok_t *token)
{
    struct json *value = json_new_string(reader->arena, reader->text + token->start,
                                         (size_t)(token->end - token->start));
    if (strcmp(value->text, "null") == 0)
        *value = (struct json){.type = JSON_NULL};
    else if (strcmp(value->text, "true") == 0 || strcmp(value->text, "false") == 0)
        value->type = JSON_BOOL;
    else if (is_number(value->text))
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

int json_parse(struct arena *arena, const char *text, size_t length, struct json **ret,
               struct err *err)
{
    if (length > INT_MAX / 2)
        return err_set(err, -EFBIG, "JSON of %zu bytes is too large", length);
    jsmn_parser parser;
    jsmn_init(&parser);
    auto_free jsmntok_t *tokens = NULL;
    int count = JSMN_ERROR_NOMEM;
    // jsmn carries on where it ran out of tokens. Its time grows with the square of the depth, so
    // it gets a few at a time.
    for (size_t room = 0, allowed = 0; count == JSMN_ERROR_NOMEM;) {
        if (is_too_deep(tokens, parser.toksuper))
            return err_set(err, -EINVAL, TOO_DEEP " at byte %u", parser.pos);
        if (allowed == room) {
            room = room ? room * 2 : length / 16 + 64;
            tokens = xrealloc(tokens, room * sizeof *tokens);
        }
        allowed = room - allowed > TOKENS_AT_A_TIME ? allowed + TOKENS_AT_A_TIME : room;
        count = jsmn_parse(&parser, text, length, tokens, (unsigned)allowed);
    }
    if (count < 0)
        return err_set(err, -EINVAL, "invalid JSON at byte %u", parser.pos);

    struct reader reader = {arena, text, (int)length, 0, tokens, tokens + count, "invalid JSON"};
    struct json *value = read_value(&reader, 0);
    skip_space(&reader);
    if (!value || reader.position != reader.length)
        return err_set(err, -EINVAL, "%s at byte %d", reader.problem, reader.position);
    *ret = value;
    return 0;
}
