// A repository in restic's format; docs/backup-format.md says what Orlop puts into one. All that
// this directory offers blocks, and runs on one thread of a process that is not the daemon. Nothing
// that a repository holds is trusted. -EBADMSG always means that a file or a blob is damaged.
#pragma once

#include "base/disk_table.h"
#include "restic/seal.h"
#include "restic/target/target.h"

enum blob_type { BLOB_DATA, BLOB_TREE, BLOB_TYPES };

struct open_pack {
    struct spool bytes, header;
};

// A part of a pack that has been fetched.
struct pack_window {
    uint64_t pack;
    int64_t offset;
    struct spool bytes;
};

enum { PACK_WINDOWS = 3 };

// Zeroed but for its first three members, it is ready for repository_open or repository_create.
struct repository {
    struct target *target;
    // A directory for copies of the small files and for what an interrupted backup has sent, or 0.
    int cache_fd;
    const char *holder; // the name in its locks, which no other machine uses

    bool bypasses_cache; // files are read from the target, even if the cache has them
    struct seal_key key;
    char id[SHA256_HEX_DIGITS + 1];
    bool compresses;

    struct { // lock.c
        struct digest id;
        bool is_held, is_exclusive, is_optional;
        int64_t written_ms;
    } lock;

    struct { // index.c
        struct disk_table blobs, packs;
        struct spool files; // of struct listed_file
        // One for each of those. 0, or why a prune has to replace it.
        unsigned char *flaws;
        bool has_damaged_packs;
    } index;

    struct { // index_writer.c
        struct spool text;
        struct digest pack;
    } new_index;

    struct { // pack_writer.c
        struct open_pack packs[BLOB_TYPES];
        struct spool packed;
        int journal_fd;
        struct err failure;
    } writer;

    struct {                                      // blob_reader.c
        struct pack_window windows[PACK_WINDOWS]; // the one that was used last comes first
        struct spool packed;
        int64_t read_ahead;
    } reader;
};

// -ENOMEDIUM if there is no repository, and -EKEYREJECTED if the password opens none of its keys.
int repository_open(struct repository *repository, const char *password, struct err *err);
// Makes one and opens it. -EEXIST if there is one.
int repository_create(struct repository *repository, const char *password, struct err *err);
// Forgets what failed work has not stored, and its failure. Load the index again afterwards.
void repository_drop_unwritten(struct repository *repository);
// Gives up the lock, and closes the target.
void repository_close(struct repository *repository);

// Adds a struct listed_file for each file, and drops from the cache those that have gone.
int repository_list(struct repository *repository, enum file_type type, struct spool *out,
                    struct err *err);
// Adds a whole file as it is stored, once its hash has been found to be its name.
int repository_fetch(struct repository *repository, const struct file_name *name, struct spool *out,
                     struct err *err);
// Adds the text of a lock, a snapshot or an index.
int repository_load(struct repository *repository, const struct file_name *name, struct spool *out,
                    struct err *err);
// The same, parsed, for a lock or a snapshot.
int repository_load_json(struct repository *repository, const struct file_name *name,
                         struct arena *arena, struct json **ret, struct err *err);
// Stores bytes as they are, under their hash.
int repository_put(struct repository *repository, enum file_type type, struct span bytes,
                   struct digest *ret_id, struct err *err);
// Compresses, seals and stores a text.
int repository_save(struct repository *repository, enum file_type type, struct span text,
                    struct digest *ret_id, struct err *err);
int repository_save_json(struct repository *repository, enum file_type type,
                         const struct json *document, struct digest *ret_id, struct err *err);
int repository_remove(struct repository *repository, enum file_type type, const struct digest *id,
                      struct err *err);
// The -EBADMSG for a file.
int repository_blame(const struct file_name *name, struct err *err);
