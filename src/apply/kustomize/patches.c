// Reads the patches in their three spellings, and finds their targets.
#include <ctype.h>

#include "apply/kustomize/json_patch.h"
#include "apply/kustomize/selector.h"
#include "apply/kustomize/steps.h"
#include "apply/kustomize/strategic_merge.h"

// Returns a name for it, in which lines count from the start of the patch.
static const char *read_inline(struct build *build, const char *text, size_t length)
{
    buf_free(&build->buffer);
    buf_add(&build->buffer, text, length);
    return build_printf(build, "%s:%u: patch", build->place.file, build->place.line);
}

static void merge_into(struct build *build, struct list *resources, struct resource *resource,
                       const struct resource *patch, const struct json *options)
{
    bool renames = json_get_bool(options, "allowNameChange");
    bool changes_kind = json_get_bool(options, "allowKindChange");
    build->subject = resource;
    if (renames || changes_kind)
        resource_remember(build, resource);
    struct identity id = resource->id;
    struct json *copy = value_copy(build, patch->json, 0);
    value_put(build, copy, "apiVersion", NULL);
    if (!strategic_merge(build, resource->json, copy)) {
        list_remove(resources, &resource->link);
        return;
    }
    if (!changes_kind)
        value_set_text(build, resource->json, "kind", id.kind);
    if (renames)
        id.name = value_text_of(build, resource_metadata(build, resource), "name");
    resource_set_name(build, resource, &id);
}

static struct resource *find_target(struct build *build, const struct list *resources,
                                    const struct resource *patch)
{
    struct resource *target = resources_find(build, resources, patch);
    if (!target)
        build_refuse(build, "the patch matches no object; check its apiVersion, kind, name and "
                            "namespace");
    return target;
}

// On some of kustomize's ways to a target, a null label or annotation becomes the text "null".
static void prepare(struct build *build, struct resource *patch, bool labels, bool annotations)
{
    if (labels)
        resource_spell_out(build, patch, "labels");
    if (annotations)
        resource_spell_out(build, patch, "annotations");
    value_sort(build, patch->json); // the order matters among twins
}

void patches_apply_strategic(struct build *build, const struct json *entries,
                             struct list *resources)
{
    bool any = false;
    JSON_FOREACH (entry, entries) {
        build_enter(build, entry);
        bool is_inline = strchr(entry->text, '\n') || *entry->text == '{';
        struct list patches =
            resources_parse(build, is_inline ? read_inline(build, entry->text, entry->length)
                                             : build_read_within(build, entry->text, false));
        if (!build->buffer.length)
            build_refuse(build, "the file is empty; restore it, or remove the patch");
        LIST_FOREACH (struct resource, patch, &patches) {
            prepare(build, patch, true, true);
            merge_into(build, resources, find_target(build, resources, patch), patch, NULL);
            any = true;
        }
    }
    if (json_first(entries) && !any)
        build_refuse(build, "the patch is empty; remove it");
}

static void apply_strategic(struct build *build, const struct json *entry, const char *name,
                            struct list *resources)
{
    const struct json *target = json_member(entry, "target");
    const struct json *options = json_member(entry, "options");
    bool targeted = !value_is_absent(target);
    struct list patches = resources_parse(build, name);
    if (targeted && patches.first != patches.last)
        build_refuse(build, "a patch with a target may hold only one document; split it");
    LIST_FOREACH (struct resource, patch, &patches) {
        prepare(build, patch, targeted,
                targeted || json_get_bool(options, "allowNameChange") ||
                    json_get_bool(options, "allowKindChange"));
        if (!targeted)
            merge_into(build, resources, find_target(build, resources, patch), patch, options);
        else
            LIST_FOREACH (struct resource, resource, resources)
                if (selector_takes_for_patch(build, target, resource))
                    merge_into(build, resources, resource, patch, options);
    }
}

static void apply_json(struct build *build, const struct json *target, const char *name,
                       bool old_spelling, struct list *resources)
{
    struct json *operations = build_parse_one(build, name), *ignored;
    struct err err;
    if (!json_is(operations, JSON_ARRAY) || (old_spelling && !operations->first))
        build_refuse(build, "a JSON patch must be a list of operations");
    if (*build->buffer.data == '[' &&
        json_parse(&build->scratch, build->buffer.data, build->buffer.length, &ignored, &err) < 0)
        build_refuse(build, "a patch that starts with [ must be JSON; quote its keys and text");
    if (value_is_absent(target) || (old_spelling && !*value_text_of(build, target, "name")))
        build_refuse(build, "a JSON patch needs a target%s", old_spelling ? " with a name" : "");
    value_settle(build, operations, SETTLE_AS_JSON);
    LIST_FOREACH (struct resource, resource, resources) {
        if (!selector_takes_for_patch(build, target, resource))
            continue;
        build->subject = resource;
        if (!old_spelling)
            resource_remember(build, resource);
        value_settle(build, resource->json, SETTLE_AS_JSON);
        json_patch(build, resource->json, operations);
        value_settle(build, resource->json, SETTLE_AS_YAML);
        if (resource->id.earlier || resource->needs_hash)
            resource_mark_history(build, resource);
        resource_spell_out(build, resource, "annotations");
        resource_changed(build, resource);
    }
}

// Whether the first thing in the buffer, after comments and "---", starts a list.
static bool starts_with_list(const struct build *build)
{
    const char *at = buf_text(&build->buffer);
    at = str_after(at, "\xef\xbb\xbf") ?: at;
    for (;;) {
        at += strspn(at, " \t\r\n");
        if (*at != '#' && !str_after(at, "---"))
            return *at == '-' || *at == '[';
        at += *at == '#' ? strcspn(at, "\n") : 3;
    }
}

static void note_idle_target(struct build *build, const struct json *target,
                             const struct list *resources)
{
    LIST_FOREACH (struct resource, resource, resources)
        if (selector_takes_for_patch(build, target, resource))
            return;
    if (!value_is_absent(target))
        build_remark(build, "the patch's target matches no object");
}

void patches_apply(struct build *build, const struct json *entries, bool only_json,
                   struct list *resources)
{
    JSON_FOREACH (entry, entries) {
        build_enter(build, entry);
        const char *path = value_text_of(build, entry, "path");
        const char *text = value_text_of(build, entry, "patch"), *end = text + strlen(text);
        while (!only_json && isspace((unsigned char)*text))
            text++;
        while (!only_json && end > text && isspace((unsigned char)end[-1]))
            end--;
        if (!*path == !*text)
            build_refuse(build, "a patch needs either `path` or `patch`");
        const char *name = *path ? build_read_within(build, path, false)
                                 : read_inline(build, text, (size_t)(end - text));
        if (!build->buffer.length)
            build_refuse(build, "%s is empty; restore it, or remove the patch", name);
        note_idle_target(build, json_member(entry, "target"), resources);
        if (only_json || starts_with_list(build))
            apply_json(build, json_member(entry, "target"), name, only_json, resources);
        else
            apply_strategic(build, entry, name, resources);
    }
}
