#include <string.h>
#include <sys/param.h>

#include "backup/volume_source.h"
#include "codec/quantity.h"
#include "restic/chunks.h"
#include "restic/lock.h"
#include "restic/tree_reader.h"

static void note_inode(struct survey *survey, struct sha256 *fingerprint, const struct inode *inode)
{
    const int64_t facts[] = {(int64_t)inode->number, inode->changed_ns, inode->size};
    sha256_update(fingerprint, facts, sizeof facts);
    survey->newest_change_ns = MAX(survey->newest_change_ns, inode->changed_ns);
}

// True for a file's first name.
static bool note_name(struct volume_source *source, const struct sorted_walk *walk)
{
    if (walk->inode.links < 2 || S_ISDIR(walk->inode.mode))
        return true;
    struct linked_file file = {.device = walk->inode.device, .number = walk->inode.number};
    if (!disk_table_get(&source->links, &file)) {
        const struct digest hash = sha256_of(walk->path.data, walk->path.length);
        memcpy(&file.invented_number, &hash, sizeof file.invented_number);
        file.invented_number = file.invented_number >> 1 | 1;
    }
    file.names++;
    disk_table_put(&source->links, &file);
    return file.names == 1;
}

static int note_entry(struct volume_source *source, const struct sorted_walk *walk, struct err *err)
{
    struct survey *survey = &source->survey;
    const struct inode *inode = &walk->inode;
    int64_t data = footprint_of_data(0, 0, MIN(inode->size, inode->allocated_bytes));
    bool is_first = note_name(source, walk);
    survey->footprint.inodes += is_first;
    survey->footprint.bytes +=
        is_first ? footprint_of_inode(inode->mode, walk->name,
                                      S_ISREG(inode->mode) ? data : inode->size, NULL)
                 : footprint_of_name(walk->name);
    survey->apparent_bytes += S_ISREG(inode->mode) ? MIN(inode->size, INT64_MAX / 4) : 0;
    if (survey->apparent_bytes - survey->footprint.bytes > MOST_HOLE_BYTES)
        err_format(err, -EFBIG,
                   "the volume's holes and repeated hard links are larger than the limit of %s; "
                   "exclude this file",
                   quantity_human(MOST_HOLE_BYTES).text);
    else if (walk->trail.count > TREE_DEEPEST)
        err_format(err, -EFBIG, "a backup cannot nest more than %d directories; exclude this one",
                   TREE_DEEPEST);
    else
        return 0;
    return sorted_walk_blame(walk, err);
}

static int survey_tree(struct volume_source *source, struct repository *repository,
                       struct sha256 *fingerprint, struct err *err)
{
    auto_sorted_walk struct sorted_walk walk = {.root_fd = source->fd,
                                                .excluded = source->excluded};
    int step;
    while ((step = sorted_walk_next(&walk, err)) > 0) {
        if (step == WALK_LEAVE)
            continue;
        note_inode(&source->survey, fingerprint, &walk.inode);
        if (lock_tend(repository, err) < 0 ||
            (walk.path.length && note_entry(source, &walk, err) < 0))
            return err_code(err);
    }
    return step;
}

int volume_source_survey(struct volume_source *source, struct repository *repository,
                         struct err *err)
{
    auto_free struct sha256 *fingerprint = sha256_new();
    struct survey *survey = &source->survey;
    struct inode image;
    int r = 0;
    *survey = (struct survey){0};
    disk_table_free(&source->links);
    source->links =
        DISK_TABLE_OF(struct linked_file, offsetof(struct linked_file, invented_number));
    if (source->fd >= 0 && !source->is_block) {
        r = survey_tree(source, repository, fingerprint, err);
    } else if (source->fd >= 0) {
        if (inode_stat(source->fd, "", &image) < 0)
            return err_sys(err, "look at the image");
        note_inode(survey, fingerprint, &image);
        survey->footprint = (struct footprint){MIN(image.size, image.allocated_bytes), 1};
        survey->apparent_bytes = image.size;
    }
    survey->fingerprint = sha256_digest(fingerprint);
    return r;
}
