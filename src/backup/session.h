// One command's work on a repository. It runs in a process of its own, so the daemon never holds a
// key and its memory does not move. docs/backup-format.md describes what is kept in the store.
#pragma once

#include "backup/catalog.h"
#include "config/backup.h"

enum session_purpose {
    SESSION_READS,  // runs beside others, and leaves the state alone
    SESSION_WRITES, // waits for other such sessions of this store
    SESSION_CREATES,
    SESSION_NOTES_START, // opens no repository, and only notes since when backups are wanted
};

// The caller sets the members up to `is_scheduled`, and leaves the rest zeroed.
struct session {
    struct arena arena;
    struct backup_settings settings;
    const char *socket;
    const struct json *plan; // the daemon's answer to backup.plan; NULL without a daemon
    bool is_configured;      // this is the configuration's repository, so its retention applies
    bool is_scheduled;

    const char *store_id, *boot; // the first is NULL without a store
    int store_fd, backup_fd;     // the store's directory, and backup/ in it; 0 without
    struct json *state;          // never NULL once the session has begun
    bool keeps_state;
    struct repository repository;
    struct catalog catalog;
};

// Opens the repository, or makes it and returns 1. End the session after a failure too.
int session_begin(struct session *session, enum session_purpose purpose, struct err *err);
void session_end(struct session *session);
// Loads the index, with the packs that the state knows to be damaged marked so.
int session_load_index(struct session *session, bool repairs, struct err *err);
// Once the catalog is read: a volume whose last backup is missing, or is marked to be forgotten,
// counts as never backed up, and so is due at once. Returns how many there are.
size_t session_drop_lost_backups(struct session *session);
// Notes in the state the packs that are now known to be damaged, in place of those that were.
void session_note_damage(struct session *session);

// The state's object of that name, which is made if it is missing.
struct json *session_state_of(struct session *session, struct json *parent, const char *key);
// Sets the part's `error`, or with NULL removes it.
void session_note_error(struct session *session, struct json *part, const char *message);
// Writes the state, and has the daemon read it.
int session_save_state(struct session *session, struct err *err);
// Whether the work only ended early, by a signal or at the end of the time window.
bool is_interruption(int code);

#define auto_session __attribute__((cleanup(session_end)))
