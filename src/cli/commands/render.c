// orlop render
#include <stdio.h>

#include "base/file.h"
#include "base/str.h"
#include "cli/selection.h"
#include "codec/yaml.h"

static int save(int dir_fd, const char *name, const struct buf *text, struct err *err)
{
    return file_replace(dir_fd, name, buf_text(text), text->length, err);
}

// One file for each bundle. Other files of the directory stay, but the kustomization omits them.
static int write_directory(const struct apply_plan *plan, enum cluster_role role, const char *path,
                           struct err *err)
{
    auto_arena struct arena arena = {0};
    if (dir_make_all(path, 0755, err) < 0)
        return err_code(err);
    auto_close int dir_fd = dir_open(AT_FDCWD, arena_printf(&arena, "%s/.", path), err);
    if (dir_fd < 0)
        return dir_fd;
    struct json *index = json_build(
        &arena,
        "{apiVersion: kustomize.config.k8s.io/v1beta1, kind: Kustomization, resources: []}");
    LIST_FOREACH (struct bundle, bundle, &plan->bundles) {
        auto_buf struct buf text = {0};
        LIST_FOREACH (struct manifest, manifest, &plan->manifests)
            if (manifest->bundle == bundle && manifest->cluster == role)
                yaml_write(&text, manifest->json);
        if (!text.length)
            continue;
        const char *name = arena_printf(&arena, "%s.yaml", bundle->name);
        if (save(dir_fd, name, &text, err) < 0)
            return err_wrap(err, "%s", path);
        json_append(json_member(index, "resources"), json_build(&arena, "%s", name));
    }
    auto_buf struct buf text = {0};
    yaml_write(&text, index);
    return save(dir_fd, "kustomization.yaml", &text, err) < 0 ? err_wrap(err, "%s", path) : 0;
}

static void print_objects(const struct apply_plan *plan, enum cluster_role role)
{
    LIST_FOREACH (struct manifest, manifest, &plan->manifests) {
        auto_buf struct buf text = {0};
        if (manifest->cluster == role)
            yaml_write(&text, manifest->json);
        fputs(buf_text(&text), stdout);
    }
}

static int write_clusters(const struct apply_plan *plan, bool hosted, const char *only,
                          const char *directory, struct err *err)
{
    for (enum cluster_role role = 0; role < (hosted ? CLUSTER_ROLES : 1); role++) {
        const char *name = cluster_role_name(role);
        if (only && !str_eq(only, name))
            continue;
        if (directory) {
            auto_free char *path = hosted ? xprintf("%s/%s", directory, name) : xstrdup(directory);
            if (write_directory(plan, role, path, err) < 0)
                return err_code(err);
            continue;
        }
        if (hosted && !only)
            printf("# For the %s cluster:\n", name);
        print_objects(plan, role);
    }
    return 0;
}

static enum exit_status run_render(const struct invocation *invocation)
{
    auto_arena struct arena arena = {0};
    struct config config;
    struct render_request request;
    struct err err;
    if (selection_read(invocation, &arena, &config, &request, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.msg);
    const char *only = flag_value(invocation, "cluster");
    bool hosted = request.management_namespace != NULL;
    if (only && !(hosted && (str_eq(only, cluster_role_name(CLUSTER_GUEST)) ||
                             str_eq(only, cluster_role_name(CLUSTER_MANAGEMENT)))))
        return command_fail(
            EXIT_USAGE, "--cluster takes guest or management, and needs --management-namespace");

    struct apply_plan plan = {0};
    render(&request, NULL, &plan);
    selection_print_problems(&plan);
    enum exit_status status = apply_plan_has_problems(&plan) ? EXIT_FAILED : EXIT_DONE;
    if (write_clusters(&plan, hosted, only, flag_value(invocation, "output"), &err) < 0)
        status = command_fail(EXIT_FAILED, "%s", err.msg);
    arena_free(&plan.arena);
    return status;
}

const struct command render_command = {
    .name = "render",
    .summary = "write the objects that apply would send, without a cluster",
    .description =
        "Writes the bundles and manifests.d as YAML, in the order of applying. With -f or\n"
        "--bundle it writes only what they name. Equal inputs give equal bytes.\n"
        "\n"
        "No server is asked, so the platform, region and proxy must come from flags or the\n"
        "configuration.",
    .flags =
        (const struct flag[]){
            SELECTION_FLAGS,
            {"output", 'o', "DIR",
             "write a kustomization; if hosted, DIR/guest and DIR/management"},
            {"cluster", 0, "NAME", "if hosted, write only for guest or management"},
            {0},
        },
    .run = run_render,
};
