// Headers in the ustar, pax and GNU formats, gathered into entries. Nothing here touches the disk.
#include <ctype.h>
#include <sys/sysmacros.h>

#include "archive/tar_format.h"
#include "base/clock.h"
#include "base/str.h"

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

int tar_read_padding(struct source *in, int64_t size, struct err *err)
{
    char padding[TAR_BLOCK];
    return source_read_exactly(in, padding, tar_padding(size), err);
}

int tar_skip_data(struct source *in, int64_t size, struct err *err)
{
    char chunk[16 * TAR_BLOCK];
    for (int64_t left = size; left > 0; left -= (int64_t)sizeof chunk)
        if (source_read_exactly(in, chunk,
                                (size_t)left < sizeof chunk ? (size_t)left : sizeof chunk, err) < 0)
            return err_code(err);
    return tar_read_padding(in, size, err);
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
        if (strlen(value) < value_length &&
            (str_ends_with(key, "path") || str_ends_with(key, "name")) &&
            !str_after(key, PAX_ATTRIBUTE))
            return damaged(err, "pax record");
        push(arena, list, key, value, value_length);
    }
    return 0;
}

static int read_extension(struct source *in, const struct tar_header *header,
                          struct tar_entry *entry, struct extensions *extensions, struct err *err)
{
    struct arena *arena = &entry->arena;
    int64_t size = FIELD_NUMBER(header->size);
    // Twice the writer's limit, since the first entry also has the comment before it.
    if (size < 0 || size > TAR_LARGEST_HEADER ||
        (extensions->bytes += size + TAR_BLOCK) > 2 * (TAR_LARGEST_HEADER + TAR_BLOCK))
        return err_set(err, -EINVAL, "an entry's path and attributes take more than %d bytes",
                       TAR_LARGEST_HEADER);
    char *text = arena_alloc(arena, (size_t)size + 1);
    if (source_read_exactly(in, text, (size_t)size, err) < 0 || tar_read_padding(in, size, err) < 0)
        return err_code(err);
    if (header->type == 'x' || header->type == 'X')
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

// Some old programs add the bytes up as signed.
bool tar_is_header(const void *block)
{
    const struct tar_header *header = block;
    int64_t stated = FIELD_NUMBER(header->checksum), sum = tar_checksum(header), signed_sum = sum;
    for (size_t i = 0; stated != sum && i < TAR_BLOCK; i++)
        signed_sum -= ((const unsigned char *)block)[i] < 128 ? 0 : 256;
    return stated == signed_sum;
}

// Returns 0 at the two empty blocks that end an archive.
static int read_headers(struct source *in, struct tar_header *header, struct tar_entry *entry,
                        struct extensions *extensions, struct err *err)
{
    for (;;) {
        if (source_read_exactly(in, header, sizeof *header, err) < 0)
            return err_code(err);
        if (is_empty(header)) {
            if (source_read_exactly(in, header, sizeof *header, err) < 0)
                return err_code(err);
            return extensions->records || !is_empty(header) ? damaged(err, "end") : 0;
        }
        if (!tar_is_header(header))
            return damaged(err, "checksum in a header");
        if (!header->type || !strchr("xXgLKV", header->type))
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
static int read_map_number(struct source *in, int64_t *taken, int64_t *ret, struct err *err)
{
    char line[24] = "";
    for (size_t i = 0; i < sizeof line - 1 && (i == 0 || line[i - 1] != '\n'); i++, ++*taken)
        if (source_read_exactly(in, &line[i], 1, err) < 0)
            return err_code(err);
    const char *rest = line;
    *ret = take_decimal(&rest);
    return *ret < 0 || *rest != '\n' ? damaged(err, "map of holes") : 0;
}

// Reads the map of holes of sparse format 1.0, which precedes the data, and subtracts its length
// from *size.
static int read_pax_map(struct source *in, struct tar_entry *entry, int64_t *size, struct err *err)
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

// Sparse format 0.1 lists the numbers in one record, and 0.0 has a record for each.
static int add_recorded_extents(const struct extensions *extensions, struct tar_entry *entry,
                                struct err *err)
{
    struct attribute *in_order = NULL;
    for (const struct attribute *each = extensions->records; each; each = each->next)
        if (str_eq(each->name, PAX_SPARSE "map") || str_eq(each->name, PAX_SPARSE "offset") ||
            str_eq(each->name, PAX_SPARSE "numbytes"))
            push(&entry->arena, &in_order, each->name, each->value, each->length);
    int64_t offset = -1;
    for (; in_order; in_order = in_order->next)
        for (const char *text = in_order->value; *text; text += *text == ',') {
            int64_t number = take_decimal(&text);
            if (number < 0)
                return damaged(err, "map of holes");
            if (offset >= 0 && add_extent(entry, offset, number, err) < 0)
                return err_code(err);
            offset = offset < 0 ? number : -1;
        }
    return offset < 0 ? 0 : damaged(err, "map of holes");
}

// The map starts in the header, and goes on in blocks of 21 pairs and a flag.
static int read_gnu_map(struct source *in, const struct tar_header *header, struct tar_entry *entry,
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
        if (source_read_exactly(in, block, sizeof block, err) < 0)
            return err_code(err);
    }
}

static int read_extents(struct source *in, const struct tar_header *header,
                        const struct extensions *extensions, struct tar_entry *entry,
                        struct err *err)
{
    int64_t size = number_of(extensions, "size", FIELD_NUMBER(header->size));
    int r;
    if (size < 0)
        return damaged(err, "size");
    // An incremental archive lists each directory's names, which only matter on top of older files.
    if (header->type == 'D')
        return tar_skip_data(in, size, err);
    // Some programs give directories and links their size on the disk, and no data follows.
    if (!S_ISREG(entry->inode.mode))
        return 0;
    if (header->type == 'S') {
        entry->inode.size = FIELD_NUMBER(header->gnu.size);
        r = read_gnu_map(in, header, entry, err);
    } else if (text_of(extensions, PAX_SPARSE "numblocks")) {
        entry->inode.size = number_of(extensions, PAX_SPARSE "size", -1);
        r = add_recorded_extents(extensions, entry, err);
    } else if (text_of(extensions, PAX_SPARSE "major")) {
        entry->inode.size = number_of(extensions, PAX_SPARSE "realsize", -1);
        r = read_pax_map(in, entry, &size, err);
    } else {
        entry->inode.size = size;
        r = add_extent(entry, 0, size, err);
    }
    if (r == 0 && (size != entry->stored_bytes || entry->inode.size < 0))
        return damaged(err, "size");
    return r;
}

static int decode_inode(const struct tar_header *header, const struct extensions *extensions,
                        struct tar_entry *entry, struct err *err)
{
    int type = strchr("7S", header->type) ? '0' : header->type;
    // The oldest format marks a directory by its name alone.
    if (type == 'D' || (type == '0' && str_ends_with(entry->path, "/")))
        type = '5';
    if (type == 'M')
        return err_set(err, -EINVAL,
                       "this is a later part of a multi-volume archive; extract all parts with "
                       "tar, and import the directory");
    if (type < '0' || type > '6')
        return err_set(err, -EINVAL,
                       "the entry has the unknown type 0x%02x; extract the archive with the "
                       "program that made it, and import the directory",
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

int tar_read_entry(struct source *in, struct tar_entry *entry, struct err *err)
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
        tar_gather_attributes(extensions.records, entry, err) < 0 ||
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

int tar_read_comment(struct source *in, struct arena *arena, const char **ret, struct err *err)
{
    auto_tar_entry struct tar_entry entry = {0};
    struct tar_header header;
    *ret = NULL;
    if (source_read_exactly(in, &header, sizeof header, err) < 0)
        return err_code(err);
    if (!tar_is_header(&header) && !is_empty(&header))
        return err_set(err, -EINVAL,
                       "it is neither tar nor tar with gzip, zstd, xz or bzip2, or its first "
                       "header is damaged");
    int r =
        header.type == 'g' ? read_extension(in, &header, &entry, &(struct extensions){0}, err) : 0;
    *ret = arena_strdup(arena, entry.archive_comment);
    return r;
}
