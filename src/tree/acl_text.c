#include "tree/acl_text.h"

#include <endian.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>

#include "base/str.h"

static const struct {
    char word[8];
    uint16_t plain, with_id;
} tags[] = {{"user:", ACL_USER_OBJ, ACL_USER},
            {"group:", ACL_GROUP_OBJ, ACL_GROUP},
            {"mask:", ACL_MASK, 0},
            {"other:", ACL_OTHER, 0}};

void acl_to_text(const char *value, size_t length, struct buf *out)
{
    struct posix_acl_xattr_entry entry;
    for (size_t at = sizeof(struct posix_acl_xattr_header); at + sizeof entry <= length;
         at += sizeof entry) {
        memcpy(&entry, value + at, sizeof entry);
        unsigned tag = le16toh(entry.e_tag), allowed = le16toh(entry.e_perm);
        for (size_t i = 0; i < ARRAY_LEN(tags); i++)
            if (tag == tags[i].plain || tag == tags[i].with_id)
                buf_add_text(out, tags[i].word);
        if (tag == ACL_USER || tag == ACL_GROUP)
            buf_printf(out, "%u", le32toh(entry.e_id));
        buf_printf(out, ":%c%c%c\n", allowed & ACL_READ ? 'r' : '-',
                   allowed & ACL_WRITE ? 'w' : '-', allowed & ACL_EXECUTE ? 'x' : '-');
    }
}

bool acl_from_text(const char *text, struct buf *out)
{
    uint32_t version = htole32(POSIX_ACL_XATTR_VERSION);
    buf_add(out, &version, sizeof version);
    for (; *(text += strspn(text, ",\n")); text += strcspn(text, ",\n")) {
        size_t i = 0;
        while (!str_after(text, tags[i].word))
            if (++i == ARRAY_LEN(tags))
                return false;
        text += strlen(tags[i].word);
        char *end;
        unsigned long id = strtoul(text, &end, 10);
        if (*end != ':' || id >= UINT32_MAX || strspn(end + 1, "rwx-") != 3)
            return false;
        struct posix_acl_xattr_entry entry = {
            .e_tag = htole16(end == text ? tags[i].plain : tags[i].with_id),
            .e_perm = htole16((end[1] == 'r') * ACL_READ | (end[2] == 'w') * ACL_WRITE |
                              (end[3] == 'x') * ACL_EXECUTE),
            .e_id = htole32(end == text ? UINT32_MAX : (uint32_t)id)};
        buf_add(out, &entry, sizeof entry);
    }
    return true;
}
