// Block-style YAML that every reader, of version 1.1 or 1.2, takes for the same tree.
#include <ctype.h>

#include "base/str.h"
#include "codec/yaml.h"
#include "codec/yaml_scalar.h"

static bool can_be_plain(const char *text, size_t length)
{
    bool flag = text[0] == '-' && text[text[1] == '-' ? 2 : 1] >= 'a';
    if (!isalnum((unsigned char)text[0]) && text[0] != '/' && !flag)
        return false;
    for (size_t i = 0; i < length; i++)
        if (text[i] < ' ' || text[i] > '~' || text[i] == '#')
            return false;
    // Other YAML readers would take such text for a timestamp or a base-60 number.
    bool numeric = isdigit((unsigned char)text[0]) && !text[strspn(text, "0123456789_:.+-tTZ ")];
    if (numeric || strchr(": ", text[length - 1]) || strstr(text, ": "))
        return false;
    auto_arena struct arena arena = {0};
    return json_is(yaml_scalar_resolve(&arena, text), JSON_STRING);
}

// Whole lines of ASCII, the first and last of which are not blank.
static bool can_be_block(const char *text, size_t length)
{
    if (length < 2 || text[0] <= ' ' || text[length - 1] != '\n' || text[length - 2] <= ' ')
        return false;
    for (size_t i = 0; i < length; i++)
        if ((text[i] < ' ' && text[i] != '\n') || text[i] > '~')
            return false;
    return true;
}

static void write_text(struct buf *out, const char *text, size_t length)
{
    if (can_be_plain(text, length))
        buf_add(out, text, length);
    else
        json_write_string(out, text, length);
}

// Readers look no further than 1024 characters for the colon, unless "?" announces the key.
static void write_key(struct buf *out, const char *key, int indent)
{
    enum { LONGEST_SIMPLE_KEY = 1000 };
    auto_buf struct buf text = {0};
    write_text(&text, key, strlen(key));
    if (text.length > LONGEST_SIMPLE_KEY)
        buf_printf(out, "? %s\n%*s", text.data, indent, "");
    else
        buf_add_text(out, text.data);
}

static void write_block(struct buf *out, const char *text, int indent)
{
    buf_add_text(out, "|\n");
    for (int length; *text; text += length + 1) {
        length = (int)strcspn(text, "\n");
        buf_printf(out, "%*s%.*s\n", length ? indent : 0, "", length, text);
    }
}

// Continues the current line, which is already filled up to `indent`, and ends with a newline.
static void write_value(struct buf *out, const struct json *value, int indent)
{
    if (value->type == JSON_STRING && indent && can_be_block(value->text, value->length)) {
        write_block(out, value->text, indent);
        return;
    }
    if (!value->first) {
        if (value->type == JSON_STRING)
            write_text(out, value->text, value->length);
        else
            json_write(out, value);
        buf_add_char(out, '\n');
    }
    JSON_FOREACH (child, value) {
        buf_printf(out, "%*s", child == value->first ? 0 : indent, "");
        if (value->type == JSON_ARRAY) {
            buf_add_text(out, "- ");
        } else {
            write_key(out, child->key, indent);
            buf_printf(out, ":%s%*s", child->first ? "\n" : " ", child->first ? indent + 2 : 0, "");
        }
        write_value(out, child, indent + 2);
    }
}

void yaml_write(struct buf *out, const struct json *document)
{
    buf_add_text(out, "---\n");
    write_value(out, document, 0);
}
