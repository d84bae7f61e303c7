// Headers in the ustar, pax and GNU formats, gathered into entries. Nothing here touches the disk.
#include <ctype.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/str.h"
#include "tree/acl_text.h"
#include "tree/tar_format.h"

// The pax records and GNU long names that come before an entry; the latest first.
struct extensions {
    struct attribute *records;
    int64_t bytes;
};

static int damaged(struct err *err, const char *part)
{
    return err_set(err, -EINVAL, "the archive is damaged: it has a wrong %s", part);
}

// Octal, or GNU's big-endian binary. INT64_MIN if it is neither.
static int64_t field_number(const char *field, size_t size)
{
    const unsigned char *bytes = (const unsigned char *)field;
    int64_t number = 0;
    size_t i = 0;
    if (bytes[0] == 0x80 || bytes[0] == 0xff) {
        for (number = bytes[i++] == 0xff ? -1 : 0; i < size; number += bytes[i++])
            if (__builtin_mul_overflow(number, 256, &number))
                return INT64_MIN;
        return number;
    }
    while (i < size && field[i] == ' ')
        i++;
    for (; i < size && field[i] >= '0' && field[i] <= '7'; i++)
        number = number * 8 + (field[i] - '0');
    return i == size || field[i] == ' ' || !field[i] ? number : INT64_MIN;
}
#define FIELD_NUMBER(field) field_number(field, sizeof(field))

// Moves past the digits. -1 if there are none, or too many.
static int64_t take_decimal(const char **text)
{
    int64_t number = isdigit((unsigned char)**text) ? 0 : -1;
    for (; isdigit((unsigned char)**text); ++*text)
        if (__builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, **text - '0', &number))
            return -1;
    return number;
}

static const struct attribute *find(const struct attribute *list, const char *name)
{
    while (list && !str_eq(list->name, name))
        list = list->next;
    return list;
}

static const char *text_of(const struct extensions *extensions, const char *key)
{
    const struct attribute *record = find(extensions->records, key);
    return record && record->length ? record->value : NULL;
}

static int64_t number_of(const struct extensions *extensions, const char *key, int64_t fallback)
{
    const char *text = text_of(extensions, key);
    int64_t number = text ? take_decimal(&text) : fallback;
    return str_empty(text) ? number : -1;
}

// Leaves *time alone if there is no such record.
static bool time_of(const struct extensions *extensions, const char *key, struct timespec *time)
{
    const char *text = text_of(extensions, key);
    if (!text)
        return true;
    bool negative = *text == '-';
    text += negative;
    int64_t seconds = take_decimal(&text), fraction = 0;
    text += *text == '.';
    for (int64_t unit = NS_PER_SECOND / 10; isdigit((unsigned char)*text); unit /= 10)
        fraction += (*text++ - '0') * unit;
    time->tv_sec = negative ? -seconds - (fraction > 0) : seconds;
    time->tv_nsec = negative && fraction ? NS_PER_SECOND - fraction : fraction;
    return seconds >= 0 && !*text;
}

static void push(struct arena *arena, struct attribute **list, const char *name, const char *value,
                 size_t length)
{
    struct attribute *record = ARENA_NEW(arena, struct attribute);
    *record = (struct attribute){*list, name, value, length};
    *list = record;
}

int tar_read_padding(struct gzip *in, int64_t size, struct err *err)
{
    char padding[TAR_BLOCK];
    return gzip_read(in, padding, tar_padding(size), err);
}

static int parse_records(struct arena *arena, char *text, const char *end, struct attribute **list,
                         struct err *err)
{
    while (text < end) {
        const char *key = text;
        int64_t length = take_decimal(&key);
        if (length <= 0 || length > end - text || *key++ != ' ' || text[length - 1] != '\n')
            return damaged(err, "pax record");
        text += length;
        text[-1] = '\0';
        char *value = strchr(key, '=');
        if (!value)
            return damaged(err, "pax record");
        *value++ = '\0';
        size_t value_length = (size_t)(text - 1 - value);
        if (strlen(value) < value_length && !str_after(key, "SCHILY.") && !str_after(key, "RHT."))
            return damaged(err, "pax record");
        push(arena, list, key, value, value_length);
    }
    return 0;
}

static int read_extension(struct gzip *in, const struct tar_header *header, struct tar_entry *entry,
                          struct extensions *extensions, struct err *err)
{
    struct arena *arena = &entry->arena;
    int64_t size = FIELD_NUMBER(header->size);
    // Twice the writer's limit, since the first entry also has the comment before it.
    if (size < 0 || size > TAR_LARGEST_HEADER ||
        (extensions->bytes += size + TAR_BLOCK) > 2 * (TAR_LARGEST_HEADER + TAR_BLOCK))
        return err_set(err, -EINVAL, "an entry's path and attributes take more than %d bytes",
                       TAR_LARGEST_HEADER);
    char *text = arena_alloc(arena, (size_t)size + 1);
    if (gzip_read(in, text, (size_t)size, err) < 0 || tar_read_padding(in, size, err) < 0)
        return err_code(err);
    if (header->type == 'x')
        return parse_records(arena, text, text + size, &extensions->records, err);
    if (header->type == 'g') {
        struct extensions global = {0};
        int r = parse_records(arena, text, text + size, &global.records, err);
        entry->archive_comment = text_of(&global, "comment");
        return r;
    }
    if (header->type != 'V')
        push(arena, &extensions->records, header->type == 'L' ? "path" : "linkpath", text,
             strlen(text));
    return 0;
}

static bool is_empty(const void *block)
{
    static const char zeros[TAR_BLOCK];
    return memcmp(block, zeros, sizeof zeros) == 0;
}

// Returns 0 at the two empty blocks that end an archive.
static int read_headers(struct gzip *in, struct tar_header *header, struct tar_entry *entry,
                        struct extensions *extensions, struct err *err)
{
    for (;;) {
        if (gzip_read(in, header, sizeof *header, err) < 0)
            return err_code(err);
        if (is_empty(header)) {
            if (gzip_read(in, header, sizeof *header, err) < 0)
                return err_code(err);
            return extensions->records || !is_empty(header) ? damaged(err, "end") : 0;
        }
        if (FIELD_NUMBER(header->checksum) != tar_checksum(header))
            return err_set(err, -EINVAL,
                           "the archive is damaged, or is neither tar nor tar with gzip: a header "
                           "has the wrong checksum");
        if (!header->type || !strchr("xgLKV", header->type))
            return 1;
        if (read_extension(in, header, entry, extensions, err) < 0)
            return err_code(err);
    }
}

static int add_extent(struct tar_entry *entry, int64_t offset, int64_t length, struct err *err)
{
    const struct tar_extent *extents = (const void *)entry->extents.data;
    size_t count = entry->extents.length / sizeof *extents;
    int64_t earliest = count ? extents[count - 1].offset + extents[count - 1].length : 0;
    if (count == TAR_MOST_EXTENTS)
        return err_set(err, -EINVAL, "a file has more than %d holes; archive it without --sparse",
                       TAR_MOST_EXTENTS);
    if (offset < earliest || offset > entry->inode.size || length < 0 ||
        length > entry->inode.size - offset)
        return damaged(err, "map of holes");
    buf_add(&entry->extents, &(struct tar_extent){offset, length}, sizeof *extents);
    entry->stored_bytes += length;
    return 0;
}

// One line of a pax map, whose bytes it counts in *taken.
static int read_map_number(struct gzip *in, int64_t *taken, int64_t *ret, struct err *err)
{
    char line[24] = "";
    for (size_t i = 0; i < sizeof line - 1 && (i == 0 || line[i - 1] != '\n'); i++, ++*taken)
        if (gzip_read(in, &line[i], 1, err) < 0)
            return err_code(err);
    const char *rest = line;
    *ret = take_decimal(&rest);
    return *ret < 0 || *rest != '\n' ? damaged(err, "map of holes") : 0;
}

// Takes the map's own bytes off *size.
static int read_pax_map(struct gzip *in, struct tar_entry *entry, int64_t *size, struct err *err)
{
    int64_t taken = 0, count = 0, offset, length;
    if (read_map_number(in, &taken, &count, err) < 0)
        return err_code(err);
    for (; count > 0; count--)
        if (read_map_number(in, &taken, &offset, err) < 0 ||
            read_map_number(in, &taken, &length, err) < 0 ||
            add_extent(entry, offset, length, err) < 0)
            return err_code(err);
    *size -= taken + (int64_t)tar_padding(taken);
    return tar_read_padding(in, taken, err);
}

// The map starts in the header, and goes on in blocks of 21 pairs and a flag.
static int read_gnu_map(struct gzip *in, const struct tar_header *header, struct tar_entry *entry,
                        struct err *err)
{
    enum { NUMBER = 12, PAIR = 2 * NUMBER, PAIRS_IN_BLOCK = 21 };
    char block[TAR_BLOCK];
    size_t size = sizeof header->gnu.extents;
    memcpy(block, header->gnu.extents, size);
    for (block[size] = header->gnu.is_continued;; size = (size_t)PAIRS_IN_BLOCK * PAIR) {
        for (const char *pair = block; pair < block + size && pair[NUMBER]; pair += PAIR)
            if (add_extent(entry, field_number(pair, NUMBER), field_number(pair + NUMBER, NUMBER),
                           err) < 0)
                return err_code(err);
        if (!block[size])
            return 0;
        if (gzip_read(in, block, sizeof block, err) < 0)
            return err_code(err);
    }
}

static int read_extents(struct gzip *in, const struct tar_header *header,
                        const struct extensions *extensions, struct tar_entry *entry,
                        struct err *err)
{
    int64_t size = number_of(extensions, "size", FIELD_NUMBER(header->size));
    int r;
    if (size < 0)
        return damaged(err, "size");
    if (text_of(extensions, PAX_SPARSE "numblocks"))
        return err_set(err, -EINVAL,
                       "the archive has an old sparse format; make it with --sparse-version=1.0");
    if (header->type == 'S') {
        entry->inode.size = FIELD_NUMBER(header->gnu.size);
        r = read_gnu_map(in, header, entry, err);
    } else if (text_of(extensions, PAX_SPARSE "major")) {
        entry->inode.size = number_of(extensions, PAX_SPARSE "realsize", -1);
        r = read_pax_map(in, entry, &size, err);
    } else {
        entry->inode.size = size;
        r = add_extent(entry, 0, size, err);
    }
    if (r == 0 && (size != entry->stored_bytes || entry->inode.size < 0 ||
                   (size && !S_ISREG(entry->inode.mode))))
        return damaged(err, "size");
    return r;
}

static const char *decode_attribute_name(struct arena *arena, const char *key)
{
    char *name = arena_strdup(arena, key), *next = name;
    while (*key) {
        bool escaped = str_after(key, "%25") || str_after(key, "%3D");
        *next++ = (char)(escaped && key[1] == '3' ? '=' : *key);
        key += escaped ? 3 : 1;
    }
    *next = '\0';
    return name;
}

static int gather_attributes(const struct extensions *extensions, struct tar_entry *entry,
                             struct err *err)
{
    struct arena *arena = &entry->arena;
    for (const struct attribute *each = extensions->records; each; each = each->next) {
        const char *name = str_after(each->name, PAX_ATTRIBUTE);
        // What macOS notes about a file's origin has no place on Linux.
        if (name && metadata_is_copied(name, true) && !str_after(name, "com.apple."))
            push(arena, &entry->attributes, decode_attribute_name(arena, name), each->value,
                 each->length);
    }
    for (int is_default = 0; is_default < 2; is_default++) {
        const char *name = is_default ? ACL_ATTRIBUTE "default" : ACL_ATTRIBUTE "access";
        const char *text =
            text_of(extensions, is_default ? ACL_PAX_KEY "default" : ACL_PAX_KEY "access");
        auto_buf struct buf value = {0};
        if (!text || find(entry->attributes, name))
            continue;
        if (!acl_from_text(text, &value))
            return err_set(err, -EINVAL,
                           "an ACL has names where numbers are needed; make the archive with "
                           "--xattrs --xattrs-include='*'");
        push(arena, &entry->attributes, name, arena_strndup(arena, value.data, value.length),
             value.length);
    }
    return 0;
}

static int decode_inode(const struct tar_header *header, const struct extensions *extensions,
                        struct tar_entry *entry, struct err *err)
{
    int type = strchr("7S", header->type) ? '0' : header->type;
    if (type < '0' || type > '6')
        return err_set(err, -EINVAL,
                       "the archive has an entry of type 0x%02x, as incremental and multi-volume "
                       "ones do; make a plain one",
                       (unsigned char)type);
    mode_t file_type = tar_file_types[type - '0'];
    if (file_type == S_IFREG && str_eq(text_of(extensions, "comment"), PAX_SOCKET_COMMENT))
        file_type = S_IFSOCK;
    int64_t uid = number_of(extensions, "uid", FIELD_NUMBER(header->uid));
    int64_t gid = number_of(extensions, "gid", FIELD_NUMBER(header->gid));
    entry->is_hard_link = type == '1';
    entry->inode = (struct inode){
        .mode = file_type | (FIELD_NUMBER(header->mode) & 07777),
        .uid = (uid_t)uid,
        .gid = (gid_t)gid,
        .special_device = makedev(FIELD_NUMBER(header->major), FIELD_NUMBER(header->minor)),
        .modified = {.tv_sec = FIELD_NUMBER(header->mtime)}};
    bool good = time_of(extensions, "mtime", &entry->inode.modified);
    entry->inode.accessed = entry->inode.modified;
    if (!good || !time_of(extensions, "atime", &entry->inode.accessed) ||
        (uint64_t)uid >= UINT32_MAX || (uint64_t)gid >= UINT32_MAX)
        return damaged(err, "time or owner");
    return 0;
}

int tar_read_entry(struct gzip *in, struct tar_entry *entry, struct err *err)
{
    tar_entry_free(entry);
    struct tar_header header;
    struct extensions extensions = {0};
    int r = read_headers(in, &header, entry, &extensions, err);
    if (r <= 0)
        return r;

    // GNU's own format has another magic, and no prefix.
    bool has_prefix = memcmp(header.magic, "ustar", sizeof "ustar") == 0 && *header.prefix;
    const char *name =
        arena_printf(&entry->arena, "%.155s%s%.100s", has_prefix ? header.prefix : "",
                     has_prefix ? "/" : "", header.name);
    entry->path =
        str_or(text_of(&extensions, PAX_SPARSE "name"), str_or(text_of(&extensions, "path"), name));
    entry->link = str_or(text_of(&extensions, "linkpath"),
                         arena_printf(&entry->arena, "%.100s", header.link));
    if (decode_inode(&header, &extensions, entry, err) < 0 ||
        gather_attributes(&extensions, entry, err) < 0 ||
        read_extents(in, &header, &extensions, entry, err) < 0)
        return err_wrap(err, "%.160s", entry->path);
    return 1;
}

void tar_entry_free(struct tar_entry *entry)
{
    arena_free(&entry->arena);
    buf_free(&entry->extents);
    *entry = (struct tar_entry){0};
}

int tar_read_comment(struct gzip *in, struct arena *arena, const char **ret, struct err *err)
{
    auto_tar_entry struct tar_entry entry = {0};
    int r = tar_read_entry(in, &entry, err);
    *ret = arena_strdup(arena, entry.archive_comment);
    return r < 0 ? r : 0;
}
