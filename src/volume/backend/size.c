#include "volume/backend/size.h"

#include "volume/backend/backend.h"

// What a preallocated volume's record, directory and map of extents take beside it.
enum { UPKEEP_BYTES = 1 << 20 };

int64_t size_round_up(int64_t bytes, int64_t unit)
{
    return bytes > INT64_MAX - unit ? bytes : (bytes + unit - 1) / unit * unit;
}

static int64_t allocation_for(const struct record *volume, int64_t bytes)
{
    const struct backend *backend = backend_of(volume);
    return size_round_up(backend->allocation_for ? backend->allocation_for(volume, bytes) : bytes,
                         DISK_BLOCK_BYTES);
}

int64_t size_unit(const struct record *volume)
{
    return backend_of(volume)->size_unit;
}

int64_t size_rounded(const struct record *volume, int64_t bytes)
{
    return size_round_up(bytes, size_unit(volume));
}

void size_set(struct record *volume, int64_t bytes)
{
    volume->bytes = bytes;
    if (backend_of(volume)->is_preallocated && volume->image_bytes < allocation_for(volume, bytes))
        volume->image_bytes = allocation_for(volume, bytes);
}

bool size_holds_copy(int64_t bytes, const struct record *source)
{
    const struct backend *backend = backend_of(source);
    return size_rounded(source, bytes) >= record_most_bytes(source) ||
           (backend->holds_larger_copy && backend->holds_larger_copy(bytes, source));
}

int64_t size_largest(const struct record *volume, int64_t room_bytes)
{
    // In whole blocks for every type, since the class may also serve raw block.
    int64_t fits = 0, too_many = room_bytes / DISK_BLOCK_BYTES + 1;
    if (!backend_of(volume)->is_preallocated)
        return (too_many - 1) * DISK_BLOCK_BYTES;
    while (too_many - fits > 1) {
        int64_t blocks = fits + (too_many - fits) / 2;
        if (allocation_for(volume, blocks * DISK_BLOCK_BYTES) <= room_bytes - UPKEEP_BYTES)
            fits = blocks;
        else
            too_many = blocks;
    }
    return fits * DISK_BLOCK_BYTES;
}
