#include "backup/file_stamps.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"

_Static_assert(4096 % sizeof(struct stamp) == 0, "see disk_table_attach");

void file_stamps_open(struct file_stamps *stamps, int dir_fd, const char *name)
{
    stamps->table = DISK_TABLE_OF(struct stamp, offsetof(struct stamp, state));
    disk_table_attach(&stamps->table, dir_fd, name);
}

void file_stamps_close(struct file_stamps *stamps, uint64_t needed)
{
    enum { SPARE = 10000 };
    if (stamps->table.name && stamps->table.count > 4 * needed + SPARE)
        unlinkat(stamps->table.dir_fd, stamps->table.name, 0);
    disk_table_free(&stamps->table);
    trail_free(&stamps->live);
    buf_free(&stamps->changed_levels);
}

int64_t stamp_granularity_ns(int64_t changed_ns)
{
    return changed_ns % NS_PER_SECOND ? 50 * NS_PER_MS : 2 * NS_PER_SECOND;
}

static bool is_settled(const struct file_stamps *stamps, const struct inode *live)
{
    return stamps->table.name &&
           live->changed_ns < stamps->trusted_before_ns - stamp_granularity_ns(live->changed_ns);
}

// Renaming a directory changes its ctime and its parent's. So if either is old, the directory is
// where it was when the copy was made.
static bool enter_live(struct file_stamps *stamps, const struct sorted_walk *walk,
                       struct inode *ret)
{
    struct trail *live = &stamps->live;
    size_t depth = walk->trail.count - 1;
    if (live->count != depth ||
        (depth ? trail_push(live, walk->name, ret) : trail_start(live, stamps->live_fd, ret)) < 0)
        return false;
    bool has_changed = !is_settled(stamps, ret);
    stamps->changed_levels.length = depth;
    if (has_changed && depth && stamps->changed_levels.data[depth - 1]) {
        trail_pop(live, NULL);
        return false;
    }
    buf_add_char(&stamps->changed_levels, has_changed);
    return true;
}

bool file_stamps_follow(struct file_stamps *stamps, const struct sorted_walk *walk, int step,
                        struct inode *ret)
{
    struct trail *live = &stamps->live;
    const struct inode *copy = &walk->inode;
    if (step == WALK_LEAVE) {
        if (live->count > walk->trail.count)
            trail_pop(live, NULL);
        return false;
    }
    *ret = *copy;
    if (stamps->live_fd >= 0 && stamps->table.name &&
        (step == WALK_ENTER ? !enter_live(stamps, walk, ret)
                            : live->count != walk->trail.count ||
                                  inode_stat(trail_top(live)->fd, walk->name, ret) < 0))
        return false;
    return is_settled(stamps, ret) && ret->mode == copy->mode &&
           (step == WALK_ENTER || ret->size == copy->size) &&
           ret->modified.tv_sec == copy->modified.tv_sec &&
           ret->modified.tv_nsec == copy->modified.tv_nsec;
}

bool file_stamps_vouch_for_image(const struct file_stamps *stamps, int image_fd, struct inode *ret)
{
    struct inode copy;
    return inode_stat(image_fd, "", &copy) == 0 &&
           inode_stat(stamps->live_fd < 0 ? image_fd : stamps->live_fd, "", ret) == 0 &&
           is_settled(stamps, ret) && ret->size == copy.size;
}

bool stamp_recall(struct file_stamps *stamps, const struct inode *live, int64_t chunk,
                  struct stamp *ret)
{
    const int64_t facts[] = {(int64_t)live->number,
                             chunk,
                             live->born_ns,
                             live->changed_ns,
                             live->size,
                             live->modified.tv_sec,
                             live->modified.tv_nsec,
                             stamps->pool_returned_ms};
    const struct digest state = sha256_of(facts, sizeof facts);
    // Inodes that share a key only push each other's stamps out.
    uint64_t key = ((uint64_t)live->number ^ (uint64_t)chunk << 36) | UINT64_C(1) << 63;
    *ret = (struct stamp){0};
    memcpy(ret->key, &key, sizeof ret->key);
    if (disk_table_get(&stamps->table, ret) && memcmp(ret->state, &state, sizeof ret->state) == 0)
        return true;
    memcpy(ret->state, &state, sizeof ret->state);
    ret->blob = (struct digest){0};
    return false;
}

void stamp_remember(struct file_stamps *stamps, struct stamp *stamp, struct timespec accessed)
{
    stamp->accessed_s = accessed.tv_sec;
    stamp->accessed_ns = (uint32_t)accessed.tv_nsec;
    disk_table_put(&stamps->table, stamp);
}
