// The archives that export-all keeps of one claim, in DIRECTORY/NAMESPACE/CLAIM. Their names carry
// the snapshots' times for people. The file `.orlop-order` lists them in the order of writing, so a
// wrong clock cannot make pruning erase the wrong one.
#pragma once

#include "codec/json.h"

struct archive_directory {
    struct arena *arena;
    const char *path, *volume_id;
    struct json *names; // of the archives of every volume that has served the claim, oldest first
};

// Makes the directory and removes what an interrupted export left. Archives that are not listed, as
// those of an older release, join the list by name. Set the first three members.
int archive_directory_open(struct archive_directory *directory, struct err *err);
// The name that a snapshot's archive has or will get. `snapshot` is an item of snapshot.list.
const char *archive_directory_name_for(const struct archive_directory *directory,
                                       const struct json *snapshot);
// Whether the name is that of one of the volume's archives.
bool archive_directory_owns(const struct archive_directory *directory, const char *name);
// Puts the name at the end of the list, unless it is in it.
void archive_directory_add(struct archive_directory *directory, const char *name);
// Notes that these snapshots, a NULL-terminated vector of items, are older than the last archive.
int archive_directory_note_superseded(const struct archive_directory *directory,
                                      const struct json *const *snapshots, struct err *err);
// If the snapshot has been noted as older than the volume's last archive, returns that archive's
// name; else NULL.
const char *archive_directory_newer_than(const struct archive_directory *directory,
                                         const struct json *snapshot);
// The id of the snapshot that an archive holds, or NULL.
const char *archive_snapshot_id(const char *path, struct arena *arena);
// Erases an archive and its checksum.
int archive_directory_remove(struct archive_directory *directory, const char *name,
                             struct err *err);
// Writes the list, if it has changed.
int archive_directory_save(const struct archive_directory *directory, struct err *err);

// Reads the whole archive. -EBADMSG if it is cut short or damaged, and -ENOENT if there is none.
// Any other failure says nothing about the archive.
int archive_verify(const char *path, struct err *err);
