// The input is a kustomization, then after a form feed the file `a`, then `b`. Each object is a
// sound tree that survives being written, and each problem names a place.
#include "apply/kustomize/kustomize.h"
#include "codec/yaml.h"
#include "fuzz.h"

const char *const fuzz_words[] = {"$patch: delete, ",
                                  "$patch: replace, ",
                                  "{$patch: replace}, ",
                                  "null",
                                  "{}",
                                  "[]",
                                  "name: c, ",
                                  "protocol: UDP, ",
                                  "annotations: ",
                                  "metadata",
                                  "/-",
                                  "/0",
                                  "/-1",
                                  "~1",
                                  "move",
                                  "copy",
                                  "remove",
                                  ".*",
                                  "(a|b)+",
                                  "{2,}",
                                  "[^a-c]",
                                  ".[name=c]",
                                  "create: true, ",
                                  "2001-12-14",
                                  "&x ",
                                  "*x",
                                  "\f",
                                  NULL};

#define OBJECTS                                                                                    \
    "\f{apiVersion: apps/v1, kind: Deployment, metadata: {name: d, finalizers: [f]}, spec: "       \
    "{template: {spec: {containers: [{name: c, image: 'i:1', envFrom: [{secretRef: {name: s}}], "  \
    "ports: [{containerPort: 1, protocol: TCP}, {containerPort: 2}]}]}}}}\n---\n"                  \
    "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: r}, "          \
    "subjects: [{kind: ServiceAccount, name: default}]}\f"

void fuzz_seeds(struct arena *arena)
{
    FUZZ_SEED("resources: [a]\npatches: [{path: b}]" OBJECTS
              "{apiVersion: apps/v1, kind: Deployment, metadata: {name: d, finalizers: [g]}, spec: "
              "{template: {spec: {volumes: [{name: v, a: null}], containers: [{name: c, ports: "
              "[{containerPort: 2, protocol: TCP}, {containerPort: 1, $patch: delete}]}]}}}}");
    FUZZ_SEED("resources: [a]\npatches: [{path: b, target: {name: 'd|x+', labelSelector: '!a, b "
              "notin (c)'}, options: {allowNameChange: true}}]" OBJECTS
              "{kind: A, metadata: {name: e}, spec: {template: {$patch: replace, spec: {}}}}");
    FUZZ_SEED("resources: [a]\npatches: [{path: b, target: {kind: Deployment}}]" OBJECTS
              "- {op: add, path: /metadata/finalizers/-, value: g}\n"
              "- {op: copy, from: /spec, path: /spec/a}\n"
              "- {op: move, from: /spec/a/template, path: /b}\n"
              "- {op: test, path: /metadata/finalizers/0, value: f}\n"
              "- {op: replace, path: /b/spec/containers/0, value: {a: [1]}}\n"
              "- {op: remove, path: /spec/a}");
    FUZZ_SEED("resources: [a]\nnamespace: s\nnamePrefix: p\ncommonLabels: {a: b}\n"
              "secretGenerator: [{name: s, envs: [b]}, {name: s, behavior: merge, files: [b]}]\n"
              "configMapGenerator: [{name: m, literals: [a=b]}]\nreplicas: [{name: d, count: 2}]\n"
              "images: [{name: i, newTag: t}]" OBJECTS "A=1\n#\nB");
    FUZZ_SEED(
        "resources: [a]\ncommonLabels: {a: b}\nreplacements: [{path: b}]" OBJECTS
        "- source: {name: r, fieldPath: subjects.0.name, options: {delimiter: a}}\n"
        "  targets: [{select: {name: d}, reject: [{kind: A}], options: {create: true}, "
        "fieldPaths: [metadata.labels.a, 'spec.template.spec.containers.*.env.[name=e].v']}]");
    FUZZ_SEED("resources: [a]\nconfigurations: [b]\nnameSuffix: s\ncommonAnnotations: {a: b}\n"
              "labels: [{pairs: {a: b}, includeTemplates: true, fields: [{path: a/b}]}]" OBJECTS
              "nameReference: [{kind: Deployment, fieldSpecs: [{path: subjects}]}]\n"
              "commonAnnotations: [{path: 'subjects[]/a', create: true}]");
}

static void check_links(const struct json *value)
{
    size_t count = 0;
    const struct json *last = NULL;
    JSON_FOREACH (child, value) {
        CHECK(value->type != JSON_OBJECT || json_member(value, child->key) == child);
        check_links(last = child);
        count++;
    }
    CHECK(value->last == last && (value->text ? !count : value->length == count));
}

static void check_object(struct arena *arena, const struct json *object)
{
    struct json *again;
    struct err err;
    check_links(object);
    const char *text = json_text(arena, object);
    CHECK(json_parse(arena, text, strlen(text), &again, &err) == 0);
    CHECK(json_equal(again, object));
}

// Paths are the kustomization's own to choose, so only the three files may be opened.
// wrap: file_read dir_list
int __real_file_read(int dir_fd, const char *path, size_t limit, struct buf *out, struct err *err);
int __wrap_file_read(int dir_fd, const char *path, size_t limit, struct buf *out, struct err *err);
int __wrap_dir_list(int dir_fd, const char *path, struct arena *arena, const char ***ret_names,
                    struct err *err);

int __wrap_file_read(int dir_fd, const char *path, size_t limit, struct buf *out, struct err *err)
{
    auto_arena struct arena arena = {0};
    const char *name = str_after(path, fuzz_path(&arena, ""));
    return name && !strchr(name, '/') ? __real_file_read(dir_fd, path, limit, out, err)
                                      : err_set(err, -ENOENT, "elsewhere");
}

int __wrap_dir_list(int dir_fd, const char *path, struct arena *arena, const char ***ret_names,
                    struct err *err)
{
    return err_set(err, -ENOENT, "elsewhere");
}

bool fuzz_one(struct arena *arena, const char *bytes, size_t size)
{
    static const char *const names[] = {"kustomization.yaml", "a", "b"};
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        auto_buf struct buf part = {0};
        fuzz_take_part(&bytes, &size, '\f', (const char *const[]){NULL}, &part);
        fuzz_write_file(fuzz_path(arena, names[i]), buf_text(&part), part.length);
    }
    // Most of the limits are used up, so that inputs reach them.
    struct own_usage usage = {.files = OWN_MAX_FILES - 100,
                              .made_bytes = OWN_MAX_MADE_BYTES - 1024 * 1024,
                              .steps = OWN_MAX_STEPS - 1000 * 1000};
    // Making the default field specs would take most of each run, so the first run's are kept.
    static struct arena kept __attribute__((used));
    static const struct field_specs *default_specs;
    usage.default_specs = default_specs;
    struct apply_plan plan = {0};
    struct bundle *bundle = apply_plan_add_bundle(&plan, FILES_BUNDLE, "Files");
    kustomize_build(&plan, bundle, &usage, fuzz_path(arena, names[0]), 0);
    LIST_FOREACH (struct manifest, manifest, &plan.manifests)
        check_object(arena, manifest->json);
    JSON_FOREACH (problem, bundle->problems)
        CHECK(*problem->text == '/' && strchr(problem->text, ':'));
    bool accepted = !bundle->problems->first;
    if (usage.default_specs != default_specs) {
        default_specs = usage.default_specs;
        kept = plan.arena;
    } else {
        arena_free(&plan.arena);
    }
    return accepted;
}
