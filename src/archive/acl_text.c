#include "archive/acl_text.h"

#include <endian.h>
#include <grp.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <pwd.h>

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

// Returns the uid or gid, or -1 if the text is not a valid one.
static int64_t parse_id(const char *text)
{
    char *end;
    unsigned long id = strtoul(str_or(text, ""), &end, 10);
    return str_empty(text) || *end || id >= UINT32_MAX ? -1 : (int64_t)id;
}

static int64_t look_up(const char *name, bool is_user)
{
    char room[16 * 1024];
    struct passwd user, *found_user = NULL;
    struct group group, *found_group = NULL;
    if (is_user)
        getpwnam_r(name, &user, room, sizeof room, &found_user);
    else
        getgrnam_r(name, &group, room, sizeof room, &found_group);
    return found_user ? (int64_t)user.pw_uid : found_group ? (int64_t)group.gr_gid : -1;
}

// TAG:WHO:PERMISSIONS. After a name, star and bsdtar add :ID.
static int parse_entry(char *text, struct posix_acl_xattr_entry *ret, struct err *err)
{
    size_t i = 0;
    while (i < ARRAY_LEN(tags) && !str_after(text, tags[i].word))
        i++;
    strsep(&text, ":");
    const char *who = strsep(&text, ":"), *allowed = strsep(&text, ":");
    if (i == ARRAY_LEN(tags) || !allowed || strspn(allowed, "rwx-") != 3 ||
        (*who && !tags[i].with_id))
        return err_set(err, -EINVAL, "the archive is damaged: it has a wrong ACL");
    int64_t id = *who ? parse_id(str_or(text, who)) : UINT32_MAX;
    if (id < 0 && (id = look_up(who, tags[i].with_id == ACL_USER)) < 0)
        return err_set(err, -EINVAL,
                       "its ACL names %s%.64s, which this node does not know; make the archive "
                       "with --xattrs --xattrs-include='*'",
                       tags[i].word, who);
    *ret = (struct posix_acl_xattr_entry){.e_tag = htole16(*who ? tags[i].with_id : tags[i].plain),
                                          .e_perm = htole16((allowed[0] == 'r') * ACL_READ |
                                                            (allowed[1] == 'w') * ACL_WRITE |
                                                            (allowed[2] == 'x') * ACL_EXECUTE),
                                          .e_id = htole32((uint32_t)id)};
    return 0;
}

// setxattr refuses an ACL unless its entries are sorted by tag, and then by id.
static int compare_entries(const void *first, const void *second)
{
    const struct posix_acl_xattr_entry *a = first, *b = second;
    if (a->e_tag != b->e_tag)
        return le16toh(a->e_tag) - le16toh(b->e_tag);
    return (le32toh(a->e_id) > le32toh(b->e_id)) - (le32toh(a->e_id) < le32toh(b->e_id));
}

int acl_from_text(const char *text, struct buf *out, mode_t *mode, struct err *err)
{
    enum { MOST_ENTRIES = 8191 }; // as many as fit in an xattr of 64 KiB
    uint32_t version = htole32(POSIX_ACL_XATTR_VERSION);
    struct posix_acl_xattr_entry entry;
    auto_free char *copy = xprintf("%s", text);
    size_t count = 0;
    buf_add(out, &version, sizeof version);
    for (char *rest = copy, *line; (line = strsep(&rest, ",\n"));) {
        if (!*line)
            continue;
        if (++count > MOST_ENTRIES)
            return err_set(err, -EINVAL, "its ACL has more than %d entries", MOST_ENTRIES);
        if (parse_entry(line, &entry, err) < 0)
            return err_code(err);
        if (le16toh(entry.e_tag) == ACL_MASK)
            *mode = (*mode & ~(mode_t)S_IRWXG) | (mode_t)le16toh(entry.e_perm) << 3;
        buf_add(out, &entry, sizeof entry);
    }
    qsort(out->data + sizeof version, count, sizeof entry, compare_entries);
    return 0;
}
