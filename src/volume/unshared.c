#include "volume/unshared.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/str.h"
#include "host/block/extents.h"
#include "host/quota/btrfs.h"
#include "tree/walk.h"
#include "volume/state.h"

enum { BLOCK_BYTES = 4096 };

struct addition {
    struct unshared_count *count;
    int64_t bytes;
};

static bool add_extent(void *context, uint64_t disk_offset, uint64_t bytes)
{
    struct addition *addition = context;
    uint64_t blocks =
        number_set_add(&addition->count->seen, disk_offset / BLOCK_BYTES, bytes / BLOCK_BYTES);
    addition->bytes += (int64_t)blocks * BLOCK_BYTES;
    return !*addition->count->cancel;
}

static int add_extents(struct addition *addition, int fd, struct err *err)
{
    return addition->count->sharing == SHARING_BTRFS
               ? extents_on_btrfs(fd, add_extent, addition, err)
               : extents_of_file(fd, add_extent, addition, err);
}

static void add_inode(struct addition *addition, const struct inode *inode)
{
    if (inode->links == 1 || number_set_add(&addition->count->seen, inode->number, 1)) {
        addition->bytes += inode->allocated_bytes;
        addition->count->inodes++;
    }
}

static int add_file(struct addition *addition, struct walk *walk, struct err *err)
{
    if (addition->count->sharing == SHARING_HARD_LINKS) {
        add_inode(addition, &walk->inode);
        return 0;
    }
    addition->count->inodes++;
    if (!S_ISREG(walk->inode.mode) || walk->inode.allocated_bytes == 0)
        return 0;
    auto_close int pin_fd = walk_pin(walk, err);
    if (pin_fd < 0 || !S_ISREG(walk->inode.mode))
        return pin_fd < 0 && pin_fd != -ENOENT ? pin_fd : 0;
    auto_close int fd = inode_open_pinned(pin_fd);
    if (fd < 0)
        return err_set(err, fd, "open %s: %s", walk_path(walk).text, strerror(-fd));
    return add_extents(addition, fd, err);
}

static int add_tree(struct addition *addition, int root_fd, struct err *err)
{
    auto_walk struct walk walk = walk_start(root_fd);
    int step;
    while ((step = walk_next(&walk, err)) > 0) {
        if (*addition->count->cancel)
            return err_set(err, -ECANCELED, "cancelled");
        if (step == WALK_ENTER) {
            addition->bytes += walk.inode.allocated_bytes;
            addition->count->inodes++;
        }
        if (step == WALK_FILE && add_file(addition, &walk, err) < 0)
            return err_code(err);
    }
    return step;
}

struct unshared_count unshared_count_begin(const struct disk *disk)
{
    // FIEMAP shows a block as shared until its new contents have left the page cache.
    if (disk_shares_blocks(disk))
        syncfs(disk->facts.fd);
    return (struct unshared_count){.sharing = str_eq(disk->facts.type, "btrfs") ? SHARING_BTRFS
                                              : disk_shares_blocks(disk)        ? SHARING_REFLINKS
                                                                         : SHARING_HARD_LINKS,
                                   .cancel = &disk->volumes->stopping};
}

int64_t unshared_count_add(struct unshared_count *count, int data_fd, struct err *err)
{
    struct addition addition = {count, 0};
    struct inode top;
    int r = inode_stat(data_fd, "", &top);
    if (r < 0)
        return err_set(err, r, "look at its data: %s", strerror(-r));
    if (S_ISDIR(top.mode) && !btrfs_is_subvolume(data_fd))
        r = add_tree(&addition, data_fd, err);
    else if (count->sharing == SHARING_HARD_LINKS)
        add_inode(&addition, &top);
    else
        r = add_extents(&addition, data_fd, err);
    return r < 0 ? r : addition.bytes;
}

void unshared_count_free(struct unshared_count *count)
{
    number_set_free(&count->seen);
}
