#include "step_text.h"

#include <inttypes.h>

#include "base/str.h"
#include "codec/quantity.h"
#include "controllers/store_steps.h"
#include "unit.h"

// Without quotes, which would fill the rows with backslashes.
static void add_json(struct buf *out, const struct json *value)
{
    auto_arena struct arena arena = {0};
    buf_add_char(out, ' ');
    for (const char *at = json_text(&arena, value); *at; at++)
        if (*at != '"')
            buf_add_char(out, *at);
}

static void add_request(struct buf *out, struct arena *arena, const struct step *step)
{
    const struct kube_request *request = &step->request;
    const char *method =
        str_eq(request->content_type, KUBE_APPLY_PATCH) ? "APPLY" : request->method;
    buf_printf(out, "%s %s %s%s", method, step->target_kind->kind,
               str_or(step->target_key, strchr(request->path, '?')),
               str_ends_with(request->path, "/status") ? "/status" : "");
    struct json *body = json_copy(arena, request->body);
    if (str_eq(method, "DELETE")) {
        assert_non_null(json_get_string(body, "preconditions.resourceVersion"));
        assert_non_null(json_get_string(body, "preconditions.uid"));
        return;
    }
    if (str_eq(method, "PATCH")) {
        struct json *metadata = json_member(body, "metadata");
        assert_non_null(json_get_string(metadata, "resourceVersion"));
        json_set(metadata, "resourceVersion", NULL);
        if (!json_first(metadata))
            json_set(body, "metadata", NULL);
    }
    if (body)
        add_json(out, body);
}

static void add_owner(struct buf *out, const struct record_owner *owner)
{
    buf_printf(out, " for %s/%s %s", str_or(owner->namespace, ""), str_or(owner->name, ""),
               str_or(owner->uid, "-"));
}

static void add_amendment(struct buf *out, const struct record *wanted, enum amendment what)
{
    if (what == AMEND_OWNER)
        add_owner(out, &wanted->owner);
    else if (what == AMEND_RETAINED)
        buf_printf(out, " retained %s", wanted->retained ? "true" : "false");
    else
        buf_printf(out, " description %s in %s%s", str_or(wanted->description, "none"),
                   str_or(wanted->namespace_uid, "-"), wanted->disposable ? " disposable" : "");
}

static void add_words(struct buf *out, const char *const *words)
{
    for (; *words; words++)
        buf_printf(out, " %s", *words);
}

static void add_group(struct buf *out, const struct group_spec *group)
{
    buf_add_text(out, " of");
    add_words(out, group->volume_ids);
    buf_add_text(out, " as");
    add_words(out, group->member_names);
    add_owner(out, &group->owner);
    buf_add_text(out, group->retained ? " retained" : "");
    if (group->parameters)
        add_json(out, group->parameters);
}

static void add_arguments(struct buf *out, const struct store_operation *operation)
{
    const struct volume_spec *volume = &operation->volume;
    switch (operation->type) {
    case CREATE_VOLUME:
        buf_printf(out, " %s", quantity_format(volume->required_bytes).text);
        add_owner(out, &volume->owner);
        buf_printf(out, "%s%s%s%s%s", volume->provisional ? " provisional" : "",
                   volume->block ? " block" : "", volume->retained ? " retained" : "",
                   volume->source_id ? " from " : "", str_or(volume->source_id, ""));
        break;
    case BIND_VOLUME:
        buf_printf(out, " to %s", operation->pv_uid);
        add_owner(out, &operation->owner);
        if (operation->owner.access_modes)
            buf_printf(out, " modes %u", operation->owner.access_modes);
        break;
    case AMEND_RECORD:
        add_amendment(out, &operation->record, operation->amendment);
        break;
    case EXPAND_VOLUME:
        buf_printf(out, " to %s", quantity_format(operation->bytes).text);
        break;
    case TAKE_SNAPSHOT:
        buf_printf(out, " of %s", operation->snapshot.volume_id);
        add_owner(out, &operation->snapshot.owner);
        buf_add_text(out, operation->snapshot.retained ? " retained" : "");
        if (operation->snapshot.parameters)
            add_json(out, operation->snapshot.parameters);
        break;
    case TAKE_GROUP:
        add_group(out, &operation->group);
        break;
    case ERASE_SNAPSHOTS:
    case CHECK_VOLUMES:
        add_words(out, operation->ids + 1);
        break;
    case NOTE_PRUNED:
        add_words(out, operation->ids);
        break;
    case AUDIT_SNAPSHOTS:
        add_words(out, operation->question.volume_ids + 1);
        add_words(out, operation->question.snapshot_ids);
        buf_add_text(out, operation->question.for_next_snapshot ? " for the next" : "");
        break;
    case CANCEL_CREATION:
        buf_printf(out, " as a %s", item_kind_name(operation->kind));
        break;
    default:
        break;
    }
}

static void add_operation(struct buf *out, const struct store_operation *operation)
{
    static const char *const verbs[] = {
        [CREATE_VOLUME] = "create",
        [BIND_VOLUME] = "bind",
        [RELEASE_VOLUME] = "release",
        [AMEND_RECORD] = "amend",
        [EXPAND_VOLUME] = "expand",
        [ERASE_VOLUME] = "erase volume",
        [ERASE_PROVISIONAL] = "erase provisional",
        [TAKE_SNAPSHOT] = "take",
        [TAKE_GROUP] = "take",
        [NOTE_PRUNED] = "pruned",
        [ERASE_SNAPSHOTS] = "erase snapshot",
        [AUDIT_SNAPSHOTS] = "audit",
        [READ_SPACE] = "read space",
        [CHECK_VOLUMES] = "check",
        [CANCEL_CREATION] = "cancel",
        [MEASURE_STALE] = "measure",
    };
    buf_add_text(out, verbs[operation->type]);
    if (operation->id)
        buf_printf(out, " %s", operation->id);
    add_arguments(out, operation);
}

const char *step_text(struct arena *arena, const struct step *step)
{
    auto_buf struct buf out = {0};
    if (step->kind == STEP_DONE)
        buf_add_text(&out, "done");
    else if (step->kind == STEP_WAKE)
        buf_printf(&out, "wake %" PRId64, step->wake_ms);
    else if (step->kind == STEP_REQUEST)
        add_request(&out, arena, step);
    else
        add_operation(&out, step->operation);
    if (step->delay_ms)
        buf_printf(&out, " | delay %" PRId64, step->delay_ms);
    if (step->needs_lease)
        buf_add_text(&out, " | lease");
    for (const struct event *event = step->event; event; event = event->next)
        buf_printf(&out, " | %s: %s", event->reason, event->message);
    if (step->failure_event)
        buf_printf(&out, " | on failure %s", step->failure_event->reason);
    if (step->unawaited) {
        buf_add_text(&out, " | ");
        add_operation(&out, step->unawaited);
    }
    return arena_strdup(arena, buf_text(&out));
}

bool step_text_matches(const char *text, const char *pattern)
{
    for (; *pattern != '*'; text++, pattern++)
        if (*text != *pattern || !*text)
            return *text == *pattern;
    for (; !step_text_matches(text, pattern + 1); text++)
        if (!*text || *text == '|')
            return false;
    return true;
}
