// How lists, watch events and replies are put in order.
//
// A mirror hears of an object from a list, from the watch that follows the list, and from the reply
// to a request that Orlop made. The first two form one stream, in the order of etcd's revisions:
// once the list has ended, every change up to `mirror->version` has been applied. A reply travels
// on another HTTP/2 stream, so it can arrive before the events that precede it, or after those that
// follow it. A mirror that ignored replies would let a reconciler repeat the write that it has just
// made. One that applied everything as it arrived would go back in time, or revive what is deleted.
//
// So resource versions are compared as numbers, under four rules:
//
// 1. A reply is stored only if it is newer than the stream, than the object that is held, and than
//    any earlier reply (is_overtaken). It leaves a reply_note with its version.
// 2. While an object has a note, list items and events that are older than the note are dropped.
//    The first that is not older is applied, and ends the note (catches_up).
// 3. The reply to a deletion has no version to compare, so its note holds the object's UID instead.
//    Whatever has that UID is dropped until the DELETED event comes, or a bookmark finds the note
//    older than GONE_REMEMBERED_MS. An object that is made again under that name has another UID.
// 4. If a bookmark or the end of a list passes a note's version, and the stream has not mentioned
//    the object, then it has been deleted or lies outside the selectors, and is evicted.
//
// A new list drops all notes and resets the version, since etcd may have been restored from a
// backup and its revisions have gone back. The objects stay, marked as unlisted until the list or a
// reply confirms them. Only the end of the last page evicts the rest, so a list that breaks off
// never makes an object look deleted.
//
// An object that is not wanted leaves only its version behind, in the omissions. A reply about it
// is stored unless it is older than that, and the object is then held like any other.
#include "kube/cache/mirror.h"

#include "base/clock.h"
#include "base/str.h"

// The DELETED event may have come before the reply, and would then never end the note. No watch
// lags by this much, so the note can go after it.
enum { GONE_REMEMBERED_MS = 5 * 60 * 1000 };

struct reply_note {
    char *key;
    uint64_t version; // list items and events older than this are dropped
    char *gone_uid;   // so are those with this UID, which was deleted; may be NULL
    int64_t gone_ms;
    bool absorbed; // the object that is held came from a reply
};

static uint64_t version_of(const struct kube_object *object)
{
    return strtoull(str_or(object->resource_version, "0"), NULL, 10);
}

static struct reply_note *reply_note_for(struct mirror *mirror, const char *key)
{
    struct reply_note *note = map_get(&mirror->reply_notes, key);
    if (!note) {
        note = xzalloc(sizeof *note);
        note->key = xstrdup(key);
        map_put(&mirror->reply_notes, note->key, note);
    }
    return note;
}

static void drop_reply_note(struct mirror *mirror, struct reply_note *note)
{
    map_remove(&mirror->reply_notes, note->key);
    free(note->gone_uid);
    free(note->key);
    free(note);
}

static bool is_gone(const struct reply_note *note, const struct kube_object *object)
{
    return note->gone_uid && str_eq(note->gone_uid, object->uid);
}

// Takes `object`.
static void store(struct mirror *mirror, struct kube_object *object)
{
    map_remove(&mirror->unlisted, object->key);
    omissions_remove(&mirror->omissions, object->key);
    auto_free struct kube_object *old = map_put(&mirror->objects, object->key, object);
    if (mirror->changed && (!old || !kube_object_equal(mirror->kind, old, object)))
        mirror->changed(mirror->context, old, object);
}

static void evict(struct mirror *mirror, const char *key)
{
    map_remove(&mirror->unlisted, key);
    omissions_remove(&mirror->omissions, key);
    auto_free struct kube_object *old = map_remove(&mirror->objects, key);
    if (old && mirror->changed)
        mirror->changed(mirror->context, old, NULL);
}

// Whether a list item or an event is at least as new as all that replies have told.
static bool catches_up(struct mirror *mirror, const struct kube_object *object, bool deleted)
{
    struct reply_note *note = map_get(&mirror->reply_notes, object->key);
    if (!note)
        return true;
    if (version_of(object) < note->version || (is_gone(note, object) && !deleted))
        return false;
    note->absorbed = false;
    if (!note->gone_uid || is_gone(note, object))
        drop_reply_note(mirror, note);
    return true;
}

static bool is_unwanted(const struct mirror *mirror, const struct kube_object *object)
{
    return mirror->is_wanted && !map_get(&mirror->objects, object->key) &&
           !mirror->is_wanted(mirror->context, object);
}

static void take_in(struct mirror *mirror, const struct json *source, bool deleted)
{
    struct kube_object *object = kube_object_decode(mirror->kind, source);
    bool is_news = object && catches_up(mirror, object, deleted);
    if (is_news && deleted) {
        evict(mirror, object->key);
    } else if (is_news && is_unwanted(mirror, object)) {
        omissions_put(&mirror->omissions, object->key, version_of(object));
    } else if (is_news) {
        store(mirror, object);
        return;
    }
    free(object);
}

void mirror_begin_list(struct mirror *mirror)
{
    mirror->version = 0;
    omissions_free(&mirror->omissions);
    MAP_FOREACH (struct reply_note, note, &mirror->reply_notes)
        drop_reply_note(mirror, note);
    MAP_FOREACH (struct kube_object, object, &mirror->objects)
        map_put(&mirror->unlisted, object->key, object);
}

void mirror_list_item(struct mirror *mirror, const struct json *source)
{
    take_in(mirror, source, false);
}

void mirror_end_list(struct mirror *mirror, uint64_t version)
{
    MAP_FOREACH (struct kube_object, object, &mirror->unlisted)
        evict(mirror, object->key);
    mirror_bookmark(mirror, version);
}

void mirror_event(struct mirror *mirror, const struct json *source, bool deleted)
{
    uint64_t version = kube_version_of(source);
    if (version > mirror->version)
        mirror->version = version;
    take_in(mirror, source, deleted);
}

void mirror_bookmark(struct mirror *mirror, uint64_t version)
{
    if (version > mirror->version)
        mirror->version = version;
    auto_arena struct arena arena = {0};
    struct json *strays = json_new(&arena, JSON_ARRAY);
    MAP_FOREACH (struct reply_note, note, &mirror->reply_notes) {
        if (note->version > mirror->version)
            continue;
        // Rule 4: the stream has passed this version and has not mentioned the object.
        if (note->absorbed)
            json_append(strays, json_new_string(&arena, note->key, strlen(note->key)));
        note->absorbed = false;
        if (!note->gone_uid || clock_steady_ms() - note->gone_ms > GONE_REMEMBERED_MS)
            drop_reply_note(mirror, note);
    }
    // Evicted after the walk over the notes, because the `changed` callback may add to them.
    JSON_FOREACH (key, strays)
        evict(mirror, key->text);
}

static bool is_overtaken(const struct mirror *mirror, const struct kube_object *object)
{
    uint64_t version = version_of(object);
    const struct reply_note *note = map_get(&mirror->reply_notes, object->key);
    const struct kube_object *held = map_get(&mirror->objects, object->key);
    return version <= mirror->version ||
           (note && (version <= note->version || is_gone(note, object))) ||
           (held && !map_get(&mirror->unlisted, object->key) && version <= version_of(held));
}

bool mirror_absorb(struct mirror *mirror, const struct json *source)
{
    struct kube_object *object = kube_object_decode(mirror->kind, source);
    if (!object)
        return true;
    uint64_t omitted_version = omissions_version(&mirror->omissions, object->key);
    bool is_stale = version_of(object) < omitted_version;
    // Tested before the version: the reply to the removal of the last finalizer repeats the old
    // version, and would be dropped as overtaken.
    if (object->terminating && !object->finalizers[0]) {
        mirror_forget(mirror, object->key, object->uid);
    } else if (version_of(object) == omitted_version && omitted_version) {
        store(mirror, object);
        return true;
    } else if (!is_stale && !is_overtaken(mirror, object)) {
        struct reply_note *note = reply_note_for(mirror, object->key);
        note->version = version_of(object);
        note->absorbed = true;
        store(mirror, object);
        return true;
    }
    free(object);
    return !is_stale;
}

void mirror_forget(struct mirror *mirror, const char *key, const char *uid)
{
    if (str_empty(key) || str_empty(uid))
        return;
    const struct kube_object *held = map_get(&mirror->objects, key);
    bool is_held = held && str_eq(held->uid, uid);
    struct reply_note *note = reply_note_for(mirror, key);
    if (is_held || !note->gone_uid) {
        free(note->gone_uid);
        note->gone_uid = xstrdup(uid);
        note->gone_ms = clock_steady_ms();
    }
    if (is_held) {
        note->absorbed = false;
        evict(mirror, held->key);
    }
}

void mirror_free(struct mirror *mirror)
{
    MAP_FOREACH (struct reply_note, note, &mirror->reply_notes)
        drop_reply_note(mirror, note);
    MAP_FOREACH (struct kube_object, object, &mirror->objects)
        free(object);
    map_free(&mirror->objects);
    map_free(&mirror->unlisted);
    omissions_free(&mirror->omissions);
}
