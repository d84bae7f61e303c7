// Writes document trees as JSON text.
#include <string.h>

#include "codec/json.h"

// The length of the well-formed UTF-8 sequence at `text`, or 0.
static size_t utf8_length(const unsigned char *text, size_t available)
{
    static const unsigned smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t size = text[0] >= 0xf8 ? 0 : text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
    if (text[0] < 0xc0 || size == 0 || size > available)
        return 0;
    unsigned code = text[0] & (0x7f >> size);
    for (size_t i = 1; i < size; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < smallest[size] || code > 0x10ffff || surrogate ? 0 : size;
}

static bool is_plain(unsigned char c)
{
    return c >= 0x20 && c < 0x7f && c != '"' && c != '\\';
}

static size_t plain_length(const unsigned char *text, const unsigned char *end)
{
    const unsigned char *at = text;
    while (at < end && is_plain(*at))
        at++;
    return (size_t)(at - text);
}

bool json_is_utf8(const char *text, size_t length)
{
    const unsigned char *in = (const unsigned char *)text, *end = in + length;
    for (size_t size; in < end; in += size)
        if (!(size = *in < 0x80 ? 1 : utf8_length(in, (size_t)(end - in))))
            return false;
    return true;
}

void json_write_string(struct buf *out, const char *text, size_t length)
{
    const unsigned char *in = (const unsigned char *)text, *end = in + length;
    buf_add_char(out, '"');
    while (in < end) {
        size_t size = *in < 0x80 ? 1 : utf8_length(in, (size_t)(end - in));
        if (is_plain(*in))
            buf_add(out, in, size = plain_length(in, end));
        else if (size == 0)
            buf_add_text(out, "\\ufffd");
        else if (*in == '"' || *in == '\\')
            buf_printf(out, "\\%c", *in);
        else if (*in == '\n')
            buf_add_text(out, "\\n");
        else if (*in < 0x20 || *in == 0x7f)
            buf_printf(out, "\\u%04x", *in);
        // Server-side apply reads JSON as YAML, which reads the following characters as line breaks
        // or refuses them, so they are escaped.
        else if (size == 2 && in[0] == 0xc2 && in[1] < 0xa0)
            buf_printf(out, "\\u%04x", in[1]);
        else if (size == 3 && in[0] == 0xe2 && in[1] == 0x80 && (in[2] & 0xfe) == 0xa8)
            buf_printf(out, "\\u%04x", 0x2028 + (in[2] & 1));
        else if (size == 3 && in[0] == 0xef && in[1] == 0xbf && in[2] >= 0xbe)
            buf_printf(out, "\\u%04x", 0xfffe + (in[2] & 1));
        else
            buf_add(out, in, size);
        in += size ? size : 1;
    }
    buf_add_char(out, '"');
}

static void break_line(struct buf *out, bool pretty, int depth)
{
    if (pretty)
        buf_printf(out, "\n%*s", depth * 2, "");
}

static void write_value(struct buf *out, const struct json *value, bool pretty, int depth)
{
    if (!value || value->type == JSON_NULL) {
        buf_add_text(out, "null");
        return;
    }
    if (value->type == JSON_STRING) {
        json_write_string(out, value->text, value->length);
        return;
    }
    if (value->text) {
        buf_add_text(out, value->text);
        return;
    }
    bool object = value->type == JSON_OBJECT;
    buf_add_char(out, object ? '{' : '[');
    JSON_FOREACH (child, value) {
        break_line(out, pretty, depth + 1);
        if (object) {
            json_write_string(out, child->key, strlen(child->key));
            buf_add_text(out, pretty ? ": " : ":");
        }
        write_value(out, child, pretty, depth + 1);
        if (child->next)
            buf_add_char(out, ',');
        else
            break_line(out, pretty, depth);
    }
    buf_add_char(out, object ? '}' : ']');
}

void json_write(struct buf *out, const struct json *value)
{
    write_value(out, value, false, 0);
}

void json_write_pretty(struct buf *out, const struct json *value)
{
    write_value(out, value, true, 0);
    buf_add_char(out, '\n');
}

char *json_text(struct arena *arena, const struct json *value)
{
    auto_buf struct buf out = {0};
    json_write(&out, value);
    return arena_strndup(arena, out.data, out.length);
}
