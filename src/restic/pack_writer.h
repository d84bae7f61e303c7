// Stores blobs, under a lock and with the index loaded. Packs are made in memory, which spares the
// flash. Once storing one has failed, so does every later call: the index would claim its blobs.
#pragma once

#include "restic/repository.h"

// Takes over the packs that an interrupted backup has sent, if they still exist, and from now on
// notes each pack in the cache before it is sent.
int pack_writer_resume(struct repository *repository, struct err *err);
// Does nothing if the repository has the blob.
int blob_save(struct repository *repository, enum blob_type type, struct span plain,
              struct digest *ret_id, struct err *err);
// Stores another copy, whatever the repository has.
int blob_write(struct repository *repository, enum blob_type type, const struct digest *id,
               struct span plain, struct err *err);
// Afterwards every blob is in a stored pack that a stored index has.
int pack_writer_flush(struct repository *repository, struct err *err);
