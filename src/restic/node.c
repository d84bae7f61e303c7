#include "restic/node.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>

#include "base/str.h"
#include "codec/base64.h"
#include "codec/json_cursor.h"
#include "codec/times.h"

// A node's mode is Go's, which has its own bits for all but the permissions.
#define GO_BIT(number) (UINT32_C(1) << (number))

static const struct file_kind {
    char name[8];
    mode_t type;
    uint32_t go_bits;
} kinds[] = {
    {"file", S_IFREG, 0},
    {"dir", S_IFDIR, GO_BIT(31)},
    {"symlink", S_IFLNK, GO_BIT(27)},
    {"dev", S_IFBLK, GO_BIT(26)},
    {"chardev", S_IFCHR, GO_BIT(26) | GO_BIT(21)},
    {"fifo", S_IFIFO, GO_BIT(25)},
    {"socket", S_IFSOCK, GO_BIT(24)},
};

static const struct {
    mode_t bit;
    uint32_t go_bit;
} special_bits[] = {{S_ISUID, GO_BIT(23)}, {S_ISGID, GO_BIT(22)}, {S_ISVTX, GO_BIT(20)}};

// A name is quoted as in Go, and that text as in JSON.
static void write_name(struct buf *out, const char *name)
{
    for (; *name; name++) {
        unsigned char c = (unsigned char)*name;
        if (c < ' ' || c > '~' || c == '"' || c == '\\')
            buf_printf(out, "\\\\x%02x", c);
        else
            buf_add_char(out, *name);
    }
}

// JSON holds only UTF-8, so other bytes go into a second member, KEY_raw.
static void write_text(struct buf *out, const char *key, const char *text)
{
    buf_printf(out, "\"%s\":", key);
    json_write_string(out, text, strlen(text));
    if (json_is_utf8(text, strlen(text)))
        return;
    buf_printf(out, ",\"%s_raw\":\"", key);
    base64_encode(text, strlen(text), out);
    buf_add_char(out, '"');
}

static int compare_attributes(const void *a, const void *b)
{
    return strcmp(((const struct attribute *)a)->name, ((const struct attribute *)b)->name);
}

// In order of name, since each copy of a file may list them in another.
static void write_attributes(struct buf *out, const struct attribute *list)
{
    auto_buf struct buf array = {0};
    for (; list; list = list->next)
        buf_add(&array, list, sizeof *list);
    size_t count = array.length / sizeof *list;
    if (count == 0)
        return;
    qsort(array.data, count, sizeof *list, compare_attributes);
    for (size_t i = 0; i < count; i++) {
        const struct attribute *attribute = (const struct attribute *)array.data + i;
        buf_add_text(out, i ? ",{" : ",\"extended_attributes\":[{");
        write_text(out, "name", attribute->name);
        buf_add_text(out, ",\"value\":\"");
        base64_encode(attribute->value, attribute->length, out);
        buf_add_text(out, "\"}");
    }
    buf_add_char(out, ']');
}

int node_write(const struct tree_node *node, struct spool *out, struct err *err)
{
    const struct inode *inode = &node->inode;
    const struct file_kind *kind = kinds;
    while (kind->type != (inode->mode & S_IFMT) && kind + 1 < kinds + ARRAY_LEN(kinds))
        kind++;
    uint32_t mode = kind->go_bits | (inode->mode & 0777);
    for (size_t i = 0; i < ARRAY_LEN(special_bits); i++)
        mode |= inode->mode & special_bits[i].bit ? special_bits[i].go_bit : 0;

    auto_buf struct buf text = {0};
    buf_reserve(&text, 512);
    buf_add_text(&text, "{\"name\":\"");
    write_name(&text, node->name);
    buf_printf(&text,
               "\",\"type\":\"%s\",\"mode\":%" PRIu32
               ",\"mtime\":\"%s\",\"atime\":\"%s\",\"uid\":%u,\"gid\":%u",
               kind->name, mode, timespec_format(inode->modified).text,
               timespec_format(inode->accessed).text, inode->uid, inode->gid);
    if (S_ISREG(inode->mode))
        buf_printf(&text, ",\"size\":%" PRId64 "%s", inode->size,
                   node->is_dense ? ",\"dense\":true" : "");
    if (S_ISBLK(inode->mode) || S_ISCHR(inode->mode))
        buf_printf(&text, ",\"device\":%" PRIu64, (uint64_t)inode->special_device);
    if (inode->links > 1)
        buf_printf(&text, ",\"links\":%" PRIu32 ",\"inode\":%" PRIu64, inode->links,
                   (uint64_t)inode->number);
    if (node->link) {
        buf_add_char(&text, ',');
        write_text(&text, "linktarget", node->link);
    }
    write_attributes(&text, node->attributes);
    if (text.length > JSON_CURSOR_LARGEST_OBJECT / 4 * 3)
        return err_set(err, -E2BIG,
                       "its extended attributes take more than 1 MiB; remove some, or exclude it");
    spool_add(out, text.data, text.length);
    return 0;
}

// Adds what one of Go's escapes stands for, and returns what follows it; NULL if it is none.
static const char *read_escape(const char *in, struct buf *out)
{
    static const char letters[] = "abfnrtv\\\"", meanings[] = "\a\b\f\n\r\t\v\\\"";
    static const unsigned char first_bits[] = {0, 0xc0, 0xe0, 0xf0};
    const char *letter = *in ? strchr(letters, *in) : NULL;
    if (letter) {
        buf_add_char(out, meanings[letter - letters]);
        return in + 1;
    }
    bool is_octal = isdigit((unsigned char)*in), is_unicode = *in == 'u' || *in == 'U';
    size_t digits = is_octal ? 3 : *in == 'x' ? 2 : *in == 'u' ? 4 : *in == 'U' ? 8 : 0;
    in += digits && !is_octal;
    if (!digits || strspn(in, is_octal ? "01234567" : "0123456789abcdefABCDEF") < digits)
        return NULL;
    char number[9] = {0};
    unsigned long code = strtoul(memcpy(number, in, digits), NULL, is_octal ? 8 : 16);
    if (code > (is_unicode ? 0x10ffffUL : 0xffUL))
        return NULL;
    int more = !is_unicode || code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    buf_add_char(out, (char)(first_bits[more] | code >> 6 * more));
    while (more-- > 0)
        buf_add_char(out, (char)(0x80 | (code >> 6 * more & 0x3f)));
    return in + digits;
}

// Only a name that stays within its directory is given out.
static const char *read_name(const struct json *quoted, struct arena *arena)
{
    auto_buf struct buf name = {0};
    const char *in = json_string(quoted);
    while (in && *in) {
        size_t plain = strcspn(in, "\\");
        buf_add(&name, in, plain);
        in = in[plain] ? read_escape(in + plain + 1, &name) : in + plain;
    }
    bool is_safe = in && in == quoted->text + quoted->length && name.length > 0 &&
                   name.length <= NAME_MAX && strcspn(name.data, "/") == name.length &&
                   !str_eq(name.data, ".") && !str_eq(name.data, "..");
    return is_safe ? arena_strdup(arena, name.data) : NULL;
}

static const char *decode(const char *text, struct arena *arena, size_t *ret_length)
{
    auto_buf struct buf bytes = {0};
    bool is_valid = base64_decode(str_or(text, ""), text ? strlen(text) : 0, &bytes);
    *ret_length = bytes.length;
    return is_valid ? arena_strndup(arena, bytes.data, bytes.length) : NULL;
}

static const char *read_text(const struct json *object, const char *key, const char *raw_key,
                             struct arena *arena)
{
    const char *raw = json_get_string(object, raw_key);
    return raw ? decode(raw, arena, &(size_t){0}) : json_get_string(object, key);
}

// restic writes these unsigned, and they may not fit into json_get_int's result.
static uint64_t read_unsigned(const struct json *object, const char *key)
{
    const struct json *number = json_member(object, key);
    return json_is(number, JSON_NUMBER) ? strtoull(number->text, NULL, 10) : 0;
}

static struct inode read_inode(const struct json *object)
{
    uint32_t go_mode = (uint32_t)read_unsigned(object, "mode");
    struct inode inode = {.uid = (uid_t)read_unsigned(object, "uid"),
                          .gid = (gid_t)read_unsigned(object, "gid"),
                          .size = (int64_t)(read_unsigned(object, "size") & INT64_MAX),
                          .links = (uint32_t)read_unsigned(object, "links"),
                          .number = read_unsigned(object, "inode"),
                          .device = read_unsigned(object, "device_id"),
                          .special_device = read_unsigned(object, "device")};
    mode_t bits = go_mode & 0777;
    for (size_t i = 0; i < ARRAY_LEN(special_bits); i++)
        bits |= go_mode & special_bits[i].go_bit ? special_bits[i].bit : 0;
    const char *type = json_get_string(object, "type");
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
        inode.mode |= str_eq(type, kinds[i].name) ? kinds[i].type | bits : 0;
    timespec_parse(json_get_string(object, "mtime"), &inode.modified);
    if (!timespec_parse(json_get_string(object, "atime"), &inode.accessed))
        inode.accessed = inode.modified;
    return inode;
}

int node_read(struct span *cursor, struct arena *arena, struct tree_node *ret)
{
    struct json *object;
    *ret = (struct tree_node){0};
    if (json_cursor_object(cursor, "content", arena, &object, &ret->content) < 0)
        return -EBADMSG;
    ret->name = read_name(json_member(object, "name"), arena);
    ret->inode = read_inode(object);
    ret->link = read_text(object, "linktarget", "linktarget_raw", arena);
    ret->is_dense = json_get_bool(object, "dense");
    ret->has_subtree = digest_parse(json_get_string(object, "subtree"), &ret->subtree);
    JSON_FOREACH (each, json_member(object, "extended_attributes")) {
        struct attribute *attribute = ARENA_NEW(arena, struct attribute);
        attribute->name = read_text(each, "name", "name_raw", arena);
        attribute->value = decode(json_get_string(each, "value"), arena, &attribute->length);
        if (!attribute->name || !attribute->value)
            return -EBADMSG;
        if (!metadata_is_copied(attribute->name, true))
            continue;
        attribute->next = ret->attributes;
        ret->attributes = attribute;
    }
    return S_ISDIR(ret->inode.mode) && !ret->has_subtree ? -EBADMSG : 0;
}

int node_next_blob(struct span *content, struct digest *ret)
{
    struct sha256_hex id;
    int r = json_cursor_next(content);
    if (r <= 0)
        return r;
    return json_cursor_string(content, id.text, sizeof id.text) == 0 && digest_parse(id.text, ret)
               ? 1
               : -EBADMSG;
}
