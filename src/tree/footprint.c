#include "tree/footprint.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "tree/inode_table.h"
#include "tree/walk.h"

// Sizes on ext4: an inode, the longest symbolic link and the xattrs that fit inside it, and the
// overhead of a name or an xattr.
enum { INODE_BYTES = 256, LINK_IN_INODE = 59, ATTRIBUTES_IN_INODE = 88, ENTRY_BYTES = 16 };

static int64_t blocks_up_to(int64_t end)
{
    return end / FOOTPRINT_BLOCK + (end % FOOTPRINT_BLOCK != 0);
}

int64_t footprint_of_data(int64_t previous_end, int64_t offset, int64_t length)
{
    int64_t first = offset / FOOTPRINT_BLOCK, counted = blocks_up_to(previous_end);
    int64_t blocks =
        length ? blocks_up_to(offset + length) - (first > counted ? first : counted) : 0;
    // Capped far above any disk's size, so that sums do not overflow.
    const int64_t most_blocks = INT64_MAX / 4 / FOOTPRINT_BLOCK;
    return (blocks < most_blocks ? blocks : most_blocks) * FOOTPRINT_BLOCK;
}

int64_t footprint_of_name(const char *name)
{
    return ENTRY_BYTES + (int64_t)strlen(name);
}

int64_t footprint_of_inode(mode_t mode, const char *name, int64_t content_bytes,
                           const struct attribute *attributes)
{
    int64_t bytes = S_ISREG(mode) ? content_bytes : 0, attribute_bytes = 0;
    if (S_ISDIR(mode) || (S_ISLNK(mode) && content_bytes > LINK_IN_INODE))
        bytes = FOOTPRINT_BLOCK;
    for (; attributes; attributes = attributes->next)
        attribute_bytes += footprint_of_name(attributes->name) + (int64_t)attributes->length;
    if (attribute_bytes > ATTRIBUTES_IN_INODE)
        bytes += footprint_of_data(0, 0, attribute_bytes);
    // If the file takes a block, its inode and name are not counted, so that a volume of 1Mi holds
    // a file of 1 MiB.
    return bytes ? bytes : INODE_BYTES + footprint_of_name(name);
}

// Fewer blocks than the size needs mean holes, or else a filesystem that packs or compresses.
static int64_t data_of(int pin_fd, const struct inode *file)
{
    auto_close int fd = file->allocated_bytes < file->size ? inode_open_pinned(pin_fd) : -1;
    int64_t bytes = 0, end = 0;
    while (fd >= 0 && end < file->size) {
        int64_t start = lseek(fd, end, SEEK_DATA);
        if (start < 0 && errno == ENXIO)
            return bytes;
        int64_t hole = start < 0 ? -1 : lseek(fd, start, SEEK_HOLE);
        if (hole <= start)
            break;
        bytes += footprint_of_data(end, start, hole - start);
        end = hole;
    }
    return bytes + footprint_of_data(end, end, end < file->size ? file->size - end : 0);
}

static int add_inode(struct walk *walk, struct footprint *total, struct err *err)
{
    auto_close int pin_fd = walk->step == WALK_FILE ? walk_pin(walk, err) : -1;
    if (walk->step == WALK_FILE && pin_fd < 0)
        return pin_fd == -ENOENT ? 0 : pin_fd;
    const struct inode *inode = &walk->inode;
    auto_arena struct arena arena = {0};
    struct attribute *attributes;
    if (metadata_read_attributes(pin_fd < 0 ? walk->dir_fd : pin_fd, true, &arena, &attributes,
                                 err) < 0)
        return err_wrap(err, "%s", walk_path(walk).text);
    total->bytes +=
        footprint_of_inode(inode->mode, walk->name,
                           S_ISREG(inode->mode) ? data_of(pin_fd, inode) : inode->size, attributes);
    total->inodes++;
    return 0;
}

int tree_footprint(int dir_fd, const atomic_bool *cancel, struct footprint *ret, struct err *err)
{
    const struct copy_control control = {.cancel = cancel};
    auto_walk struct walk walk = walk_start(dir_fd);
    auto_inode_table struct inode_table linked = {0};
    *ret = (struct footprint){0};
    int step = walk_next(&walk, err); // the top directory
    while (step > 0 && (step = walk_next(&walk, err)) > 0) {
        if (copy_control_check(&control, err) < 0)
            return err_code(err);
        if (step == WALK_FILE && !inode_table_is_first(&linked, &walk.inode))
            ret->bytes += footprint_of_name(walk.name);
        else if ((step == WALK_FILE || step == WALK_ENTER) && add_inode(&walk, ret, err) < 0)
            return err_code(err);
    }
    return step;
}
