#include "cli/selection.h"

#include "base/str.h"

static int read_sets(const struct invocation *invocation, struct arena *arena,
                     struct config_bundles *settings, struct err *err)
{
    for (const char *const *set = flag_values(invocation, "set"); *set; set++) {
        const char *dot = strchr(*set, '.'), *equals = strchr(*set, '=');
        if (!dot || !equals || equals < dot)
            return err_set(err, -EINVAL, "--set takes BUNDLE.NAME=VALUE, as in cinder.replicas=3");
        struct json *source =
            json_build(arena, "{%s: {%s: %s}}", arena_strndup(arena, *set, (size_t)(dot - *set)),
                       arena_strndup(arena, dot + 1, (size_t)(equals - dot - 1)), equals + 1);
        source->key = "";
        settings->values = settings->values ? settings->values : json_new(arena, JSON_ARRAY);
        json_append(settings->values, source);
    }
    for (const char *const *image = flag_values(invocation, "image"); *image; image++) {
        const char *equals = strchr(*image, '=');
        if (!equals || !equals[1] || strchr(equals, ' '))
            return err_set(err, -EINVAL, "--image takes NAME=REFERENCE");
        if (strstr(equals, "://") || strchr(equals, '+'))
            return err_set(err, -EINVAL,
                           "--image %.200s: an image's reference has no scheme and no \"+\"; write "
                           "it as HOST/PATH:TAG",
                           *image);
        settings->images = settings->images ? settings->images : json_new(arena, JSON_OBJECT);
        json_set(settings->images, arena_strndup(arena, *image, (size_t)(equals - *image)),
                 json_build(arena, "%s", equals + 1));
    }
    return 0;
}

static bool is_namespace_name(const char *name)
{
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-");
    return length > 0 && length < 64 && !name[length];
}

int selection_read(const struct invocation *invocation, struct arena *arena, struct config *config,
                   struct render_request *ret, struct err *err)
{
    static const char *const overrides[][2] = {
        {"platform", "platform"},
        {"image-references", "imageReferences"},
        {"registry-mirror", "registryMirror"},
    };
    if (config_load(arena, flag_value(invocation, "config"), config, err) < 0 ||
        read_sets(invocation, arena, &config->bundles, err) < 0)
        return err_code(err);
    for (size_t i = 0; i < ARRAY_LEN(overrides); i++) {
        const char *text = flag_value(invocation, overrides[i][0]);
        if (text && config_override(arena, config, overrides[i][1], overrides[i][0], text, err) < 0)
            return err_code(err);
    }
    *ret = (struct render_request){
        .config = config,
        .bundles = flag_values(invocation, "bundle"),
        .files = flag_values(invocation, "filename"),
        .management_namespace = flag_value(invocation, "management-namespace"),
    };
    if (ret->management_namespace && !is_namespace_name(ret->management_namespace))
        return err_set(err, -EINVAL,
                       "--management-namespace takes a name of lower-case letters, digits and '-'");
    return render_check(ret, err);
}

void selection_print_problems(const struct apply_plan *plan)
{
    LIST_FOREACH (struct bundle, bundle, &plan->bundles) {
        JSON_FOREACH (note, bundle->notes)
            command_fail(EXIT_DONE, "note: %s", note->text);
        JSON_FOREACH (problem, bundle->problems)
            command_fail(EXIT_FAILED, "%s%s%s", bundle->embedded ? bundle->name : "",
                         bundle->embedded ? ": " : "", problem->text);
    }
}
