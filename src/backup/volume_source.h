// One volume's data, as the daemon has lent it, on its way into a repository.
#pragma once

#include "backup/file_stamps.h"
#include "restic/repository.h"
#include "tree/footprint.h"

// In the tree of a backup: /NAMESPACE/CLAIM/ has the files, or the disk under this name.
#define DISK_NAME "disk.img"
// The file beside that directory which describes the claim. No claim's name has an underscore.
void description_name(const char *claim, char ret[NAME_MAX + 1]);

// What a look at every inode has found.
struct survey {
    struct footprint footprint;
    int64_t apparent_bytes;
    int64_t newest_change_ns;
    struct digest fingerprint; // changes with any write
};

// A file with several names.
struct linked_file {
    uint64_t device, number;
    uint64_t invented_number; // from its first path, so that it is the same in the next backup
    uint64_t names;           // within the volume: snapshots may share the file too
};

struct volume_source {
    int fd; // a directory or a raw block image; negative for an image that was never mounted
    bool is_block, is_in_place;
    const char *const *excluded; // as in struct sorted_walk
    struct file_stamps stamps;
    struct survey survey;
    struct disk_table links; // of struct linked_file
};

// Sets `survey` and `links` anew.
int volume_source_survey(struct volume_source *source, struct repository *repository,
                         struct err *err);
// After the survey: stores the blobs that the repository lacks, though not durably yet.
int volume_source_save(struct volume_source *source, struct repository *repository,
                       const char *namespace, const char *claim, const char *description,
                       struct digest *ret_tree, struct err *err);
