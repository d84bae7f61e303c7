#include "volume/backend/size.h"

#include "host/block/mkfs.h"
#include "volume/backend/image_file.h"

// What an image's record, folder and map of extents take beside it.
enum { IMAGE_UPKEEP_BYTES = 1 << 20 };

static int64_t in_whole_blocks(int64_t bytes)
{
    if (bytes > INT64_MAX - IMAGE_BLOCK_BYTES)
        return bytes;
    return (bytes + IMAGE_BLOCK_BYTES - 1) / IMAGE_BLOCK_BYTES * IMAGE_BLOCK_BYTES;
}

static int64_t image_bytes_for(const struct record *volume, int64_t bytes)
{
    return in_whole_blocks(volume->block ? bytes : mkfs_image_bytes(volume->fs_type, bytes));
}

int64_t size_rounded(const struct record *volume, int64_t bytes)
{
    return volume->block ? in_whole_blocks(bytes) : bytes;
}

void size_set(struct record *volume, int64_t bytes)
{
    volume->bytes = bytes;
    if (volume->type == VOLUME_IMAGE && volume->image_bytes < image_bytes_for(volume, bytes))
        volume->image_bytes = image_bytes_for(volume, bytes);
}

bool size_holds_copy(int64_t bytes, const struct record *source)
{
    int64_t least = record_most_bytes(source);
    if (source->type == VOLUME_DIRECTORY || (source->image_bytes && !source->block))
        return bytes >= least;
    // Its size may be a rounded one, and the claim that it was made for must do.
    return in_whole_blocks(bytes) >= least || mkfs_minimum_bytes(source->fs_type) >= least;
}

int64_t size_largest(const struct record *volume, int64_t room_bytes)
{
    // In whole blocks for a directory too, since its class may also serve raw block.
    int64_t fits = 0, too_many = room_bytes / IMAGE_BLOCK_BYTES + 1;
    if (volume->type == VOLUME_DIRECTORY)
        return (too_many - 1) * IMAGE_BLOCK_BYTES;
    while (too_many - fits > 1) {
        int64_t blocks = fits + (too_many - fits) / 2;
        if (image_bytes_for(volume, blocks * IMAGE_BLOCK_BYTES) <= room_bytes - IMAGE_UPKEEP_BYTES)
            fits = blocks;
        else
            too_many = blocks;
    }
    return fits * IMAGE_BLOCK_BYTES;
}
