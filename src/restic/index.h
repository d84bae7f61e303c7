// Which pack has each blob. It is read from the index files into scratch tables for each piece of
// work, so nothing in it outlasts a lock.
#pragma once

#include "restic/repository.h"

// One blob in a pack, as an index file or the pack's header has it.
struct pack_entry {
    struct digest id;
    enum blob_type type;
    uint32_t offset, length; // of the sealed bytes
    uint32_t plain_length;   // 0 unless it is compressed
};

enum { BLOB_KEY_ID_BYTES = 22 };
enum blob_flags { BLOB_IS_USED = 1, BLOB_IS_MOVED = 2, BLOB_IS_BROKEN = 4 };

// A blob may have several copies, numbered from 1.
struct blob_copy {
    uint8_t id[BLOB_KEY_ID_BYTES], type, number;
    uint64_t pack; // the key of its struct pack, or PACK_BEING_WRITTEN
    uint32_t offset, length, plain_length, flags;
};

enum { PACK_BEING_WRITTEN = 1 };
enum pack_flags {
    PACK_IS_LISTED = 1,
    PACK_IS_DAMAGED = 2,
    PACK_IS_MISSING = 4, // and so damaged too
    PACK_IS_SPLIT = 8,   // over several index files
    PACK_IS_DOOMED = 16, // a prune is going to delete it
};

struct pack {
    struct digest id; // its first 8 bytes are the key
    int64_t size;     // by the index
    int64_t used_bytes;
    uint32_t home; // the number of the first index file that has it
    uint32_t flags;
};

enum index_flaw { INDEX_IS_DAMAGED = 1, INDEX_IS_OUTDATED = 2 };

// Replaces what was loaded. The packs of a damaged index file are found by their own headers, and
// if `repairs`, they go to the index writer too.
int index_load(struct repository *repository, bool repairs, struct err *err);
void index_unload(struct repository *repository);
size_t index_file_count(const struct repository *repository);
struct listed_file index_file(struct repository *repository, size_t number);
size_t index_damaged_file_count(const struct repository *repository);

typedef int index_visit_fn(void *context, const struct digest *pack, const struct pack_entry *entry,
                           struct err *err);
int index_read_file(struct repository *repository, size_t number, index_visit_fn *visit,
                    void *context, struct err *err);
// Takes a pack that no index file has, if it exists and its header is whole. `size` may be
// negative if it is not known.
int index_adopt_pack(struct repository *repository, const struct digest *id, int64_t size,
                     bool repairs, struct err *err);
// The same for every pack of the repository.
int index_adopt_all(struct repository *repository, bool repairs, struct err *err);
// Marks the packs that are not in the list, or have another size there. Returns their number.
int64_t index_compare_packs(struct repository *repository, struct span listed);

bool index_find_copy(struct repository *repository, enum blob_type type, const struct digest *id,
                     unsigned number, struct blob_copy *ret);
// The copy that this entry of the pack describes.
bool index_find_entry(struct repository *repository, const struct digest *pack,
                      const struct pack_entry *entry, struct blob_copy *ret);
// Whether there is a copy in a pack that is not known to be damaged.
bool index_has_blob(struct repository *repository, enum blob_type type, const struct digest *id);
void index_note_written(struct repository *repository, enum blob_type type,
                        const struct digest *id);
bool index_find_pack(struct repository *repository, const struct digest *id, struct pack *ret);
// Zeroed for PACK_BEING_WRITTEN.
struct pack index_pack_of(struct repository *repository, const struct blob_copy *copy);
// Adds flags to the pack, and stores it.
void index_flag_pack(struct repository *repository, struct pack *pack, unsigned flags);
