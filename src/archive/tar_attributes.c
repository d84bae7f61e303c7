// Extended attributes and ACLs, in the pax records of GNU tar, star and bsdtar.
#include <ctype.h>

#include "archive/acl_text.h"
#include "archive/tar_format.h"
#include "base/str.h"
#include "codec/base64.h"

// bsdtar writes each attribute in this form too, and older ones write no other.
#define PAX_BASE64_ATTRIBUTE "LIBARCHIVE.xattr."

static const char *decode_name(struct arena *arena, const char *key)
{
    char *name = arena_strdup(arena, key), *next = name;
    while (*key) {
        bool escaped =
            *key == '%' && isxdigit((unsigned char)key[1]) && isxdigit((unsigned char)key[2]);
        *next++ = (char)(escaped ? strtol((char[]){key[1], key[2], '\0'}, NULL, 16) : *key);
        key += escaped ? 3 : 1;
    }
    *next = '\0';
    return name;
}

static void add(struct tar_entry *entry, const char *name, const char *value, size_t length)
{
    // Other systems allow users' attributes on links and devices, and Linux does not.
    mode_t mode = entry->inode.mode;
    if (!metadata_is_copied(name, true) ||
        (str_after(name, "user.") && !S_ISREG(mode) && !S_ISDIR(mode)))
        return;
    struct attribute *attribute = ARENA_NEW(&entry->arena, struct attribute);
    *attribute = (struct attribute){entry->attributes, name,
                                    arena_strndup(&entry->arena, value, length), length};
    entry->attributes = attribute;
}

static int add_base64(struct tar_entry *entry, const char *name, const struct attribute *record,
                      struct err *err)
{
    auto_buf struct buf padded = {0}, value = {0};
    buf_add(&padded, record->value, record->length);
    while (padded.length % 4)
        buf_add_char(&padded, '=');
    if (!base64_decode(buf_text(&padded), padded.length, &value))
        return err_set(err, -EINVAL, "the archive is damaged: it has a wrong extended attribute");
    add(entry, name, buf_text(&value), value.length);
    return 0;
}

static const struct attribute *find(const struct attribute *list, const char *prefix)
{
    while (list && !str_after(list->name, prefix))
        list = list->next;
    return list;
}

static int add_acl(const struct attribute *records, const char *key, const char *name, mode_t *mode,
                   struct tar_entry *entry, struct err *err)
{
    const struct attribute *text = find(records, key);
    auto_buf struct buf value = {0};
    if (!text || !text->length || find(entry->attributes, name))
        return 0;
    if (acl_from_text(text->value, &value, mode, err) < 0)
        return err_code(err);
    add(entry, name, value.data, value.length);
    return 0;
}

int tar_gather_attributes(const struct attribute *records, struct tar_entry *entry, struct err *err)
{
    bool has_plain = find(records, PAX_ATTRIBUTE) != NULL;
    for (const struct attribute *each = records; each; each = each->next) {
        const char *key = str_after(each->name, has_plain ? PAX_ATTRIBUTE : PAX_BASE64_ATTRIBUTE);
        if (key && has_plain)
            add(entry, decode_name(&entry->arena, key), each->value, each->length);
        else if (key && add_base64(entry, decode_name(&entry->arena, key), each, err) < 0)
            return err_code(err);
    }
    if (add_acl(records, ACL_PAX_KEY "access", ACL_ATTRIBUTE "access", &entry->inode.mode, entry,
                err) < 0)
        return err_code(err);
    return add_acl(records, ACL_PAX_KEY "default", ACL_ATTRIBUTE "default", &(mode_t){0}, entry,
                   err);
}
