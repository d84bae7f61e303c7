#include "apply/kustomize/field_specs.h"

#include "apply/kustomize/shape.h"

#define RBAC "::rbac.authorization.k8s.io"
#define ADMISSION "::admissionregistration.k8s.io"
#define POD_HOLDERS "Pod:v1 PodTemplate Deployment ReplicaSet DaemonSet StatefulSet Job CronJob"
#define WORKLOADS "Pod StatefulSet Deployment ReplicationController CronJob Job DaemonSet"
#define TEMPLATED "ReplicationController:v1 Deployment ReplicaSet DaemonSet Job::batch"
#define TERMS "DuringSchedulingIgnoredDuringExecution"

// A row is SECTIONS|REFERENT|KINDS|PATHS, where a kind is KIND:VERSION:GROUP. In a path, a first
// "+" creates the field, a first "@" is the kind's pod spec, and {a,b} stands for both.
static const char defaults[] =
    "PS|||metadata/name\0"
    "N||Namespace|+metadata/name\0"
    "N||APIService::apiregistration.k8s.io|+spec/service/namespace\0"
    "N||CustomResourceDefinition::apiextensions.k8s.io|"
    "spec/conversion/webhook/clientConfig/service/namespace\0"
    "A|||+metadata/annotations\0"
    "A||" TEMPLATED " StatefulSet|+spec/template/metadata/annotations\0"
    "A||CronJob::batch|+spec/jobTemplate/{,spec/template/}metadata/annotations\0"
    "CT|||+metadata/labels\0"
    "CT||" TEMPLATED "|+spec/template/metadata/labels\0"
    "CT||StatefulSet::apps|+spec/{template,volumeClaimTemplates[]}/metadata/labels\0"
    "CT||CronJob::batch|+spec/jobTemplate/{,spec/template/}metadata/labels\0"
    "C||Service:v1 ReplicationController:v1|+spec/selector\0"
    "C||Deployment ReplicaSet DaemonSet StatefulSet::apps|+spec/selector/matchLabels\0"
    "C||Deployment::apps StatefulSet::apps|@/topologySpreadConstraints/labelSelector/matchLabels"
    " @/affinity/pod{,Anti}Affinity/{preferred" TERMS "/podAffinityTerm,required" TERMS
    "}/labelSelector/matchLabels\0"
    "C||Job::batch PodDisruptionBudget::policy|spec/selector/matchLabels\0"
    "C||CronJob::batch|spec/jobTemplate/spec/selector/matchLabels\0"
    "C||NetworkPolicy::networking.k8s.io|spec/{,ingress/from/,egress/to/}podSelector/matchLabels\0"
    "I|||+spec/{,template/spec/}{containers[]/image,initContainers[]/image,"
    "volumes[]/image/reference}\0"
    "R||Deployment ReplicationController ReplicaSet StatefulSet|+spec/replicas\0"
    "F|Deployment|HorizontalPodAutoscaler|spec/scaleTargetRef/name\0"
    "F|ReplicationController|HorizontalPodAutoscaler|spec/scaleTargetRef/name\0"
    "F|ReplicaSet|HorizontalPodAutoscaler|spec/scaleTargetRef/name\0"
    "F|StatefulSet|HorizontalPodAutoscaler|spec/scaleTargetRef/name\0"
    "F|ConfigMap:v1|" POD_HOLDERS "|@/volumes/{,projected/sources/}configMap/name"
    " @/{c,initC}ontainers/env{/valueFrom/configMapKey,From/configMap}Ref/name\0"
    "F|ConfigMap:v1|Node|spec/configSource/configMap\0"
    "F|ConfigMap:v1|Role ClusterRole|rules/resourceNames\0"
    "F|ConfigMap:v1|Ingress|"
    "metadata/annotations/nginx.ingress.kubernetes.io\\/fastcgi-params-configmap\0"
    "F|Secret:v1|" POD_HOLDERS "|@/volumes/{secret/secretName,projected/sources/secret/name}"
    " @/{c,initC}ontainers/env{/valueFrom/secretKey,From/secret}Ref/name @/imagePullSecrets/name\0"
    "F|Secret:v1|Ingress|spec/tls/secretName spec/tls/secretName" // kustomize has it twice
    " metadata/annotations/{,nginx.}ingress.kubernetes.io\\/auth-secret"
    " metadata/annotations/nginx.ingress.kubernetes.io\\/auth-tls-secret\0"
    "F|Secret:v1|ServiceAccount|imagePullSecrets/name\0"
    "F|Secret:v1|StorageClass|parameters/{secretName,adminSecretName,userSecretName,secretRef}\0"
    "F|Secret:v1|Role ClusterRole|rules/resourceNames\0"
    "F|Secret:v1|Service:v1:serving.knative.dev|@/containers/env/valueFrom/secretKeyRef/name\0"
    "F|Secret:v1|PersistentVolume|spec/azureFile/secretName\0"
    "F|Service:v1|StatefulSet::apps|spec/serviceName\0"
    "F|Service:v1|Ingress|spec/{,rules/http/paths/}backend/serviceName"
    " spec/{rules/http/paths/b,defaultB}ackend/service/name\0"
    "F|Service:v1|APIService::apiregistration.k8s.io|spec/service/name\0"
    "F|Service:v1|ValidatingWebhookConfiguration" ADMISSION
    " MutatingWebhookConfiguration" ADMISSION "|webhooks/clientConfig/service\0"
    "F|Role" RBAC "|RoleBinding" RBAC "|roleRef/name\0"
    "F|ClusterRole" RBAC "|RoleBinding" RBAC " ClusterRoleBinding" RBAC "|roleRef/name\0"
    "F|ServiceAccount:v1|RoleBinding" RBAC " ClusterRoleBinding" RBAC "|subjects\0"
    "F|ServiceAccount:v1|" WORKLOADS "|@/serviceAccountName\0"
    "F|PersistentVolumeClaim:v1|" WORKLOADS "|@/volumes/persistentVolumeClaim/claimName\0"
    "F|PersistentVolume:v1|PersistentVolumeClaim|spec/volumeName\0"
    "F|PersistentVolume:v1|ClusterRole|rules/resourceNames\0"
    "F|StorageClass:v1:storage.k8s.io|PersistentVolume PersistentVolumeClaim|"
    "spec/storageClassName\0"
    "F|StorageClass:v1:storage.k8s.io|StatefulSet|spec/volumeClaimTemplates/spec/storageClassName\0"
    "F|PriorityClass:v1:scheduling.k8s.io|" WORKLOADS "|@/priorityClassName\0"
    "F|ValidatingAdmissionPolicy" ADMISSION "|ValidatingAdmissionPolicyBinding" ADMISSION
    "|spec/policyName\0";

enum { MOST_DEFAULTS = 256 };

static struct field_specs *new_specs(struct build *build, const struct field_specs *old,
                                     size_t room)
{
    size_t count = old ? old->count : 0;
    struct field_specs *specs =
        build_alloc(build, sizeof *specs + (count + room) * sizeof(struct field_spec *));
    for (; specs->count < count; specs->count++)
        specs->items[specs->count] = old->items[specs->count];
    return specs;
}

// Kustomize's order of kinds decides which of two references to one field is followed first, and
// which of two overlapping specs is kept.
static const char *order_of(struct build *build, const struct gvk *gvk)
{
    static const char kinds[] =
        " Namespace ResourceQuota StorageClass CustomResourceDefinition ServiceAccount"
        " PodSecurityPolicy Role ClusterRole RoleBinding ClusterRoleBinding ConfigMap Secret"
        " Endpoints Service LimitRange PriorityClass PersistentVolume PersistentVolumeClaim"
        " Deployment StatefulSet CronJob PodDisruptionBudget * MutatingWebhookConfiguration"
        " ValidatingWebhookConfiguration ";
    const char *found = strstr(kinds, build_printf(build, " %s ", gvk->kind));
    return build_printf(build, "%03d%s_%s_%s", (int)((found ? found : strchr(kinds, '*')) - kinds),
                        str_or(gvk->group, "~G"), str_or(gvk->version, "~V"),
                        str_or(gvk->kind, "~K"));
}

static void append(struct build *build, struct field_specs *specs, const struct field_spec *model)
{
    struct field_spec *spec = build_alloc(build, sizeof *spec);
    *spec = *model;
    spec->parts = build_split(build, spec->path, '/');
    spec->order =
        order_of(build, spec->section == SECTION_REFERENCES ? &spec->referent : &spec->gvk);
    specs->items[specs->count++] = spec;
}

static const struct field_specs *sorted(struct build *build, struct field_specs *specs)
{
    for (size_t i = 1; i < specs->count; i++) {
        const struct field_spec *spec = specs->items[i];
        size_t place = i;
        for (; place && strcmp(specs->items[place - 1]->order, spec->order) > 0; place--)
            specs->items[place] = specs->items[place - 1];
        specs->items[place] = spec;
        build_count_steps(build, (1 + i - place) * (1 + strlen(spec->order) / 16));
    }
    return specs;
}

static void add_default(struct build *build, struct field_specs *specs, struct field_spec *spec,
                        const char *path)
{
    const char *open = strchr(path, '{'), *kind = spec->gvk.kind;
    if (open) {
        const char *close = strchr(open, '}');
        for (const char *at = open; at < close; at += 1 + strcspn(at + 1, ",}"))
            add_default(build, specs, spec,
                        build_printf(build, "%.*s%.*s%s", (int)(open - path), path,
                                     (int)strcspn(at + 1, ",}"), at + 1, close + 1));
        return;
    }
    spec->create = *path == '+';
    spec->path = path + spec->create;
    if (*path == '@')
        spec->path = build_printf(build, "%sspec%s",
                                  str_eq(kind, "Pod")           ? ""
                                  : str_eq(kind, "PodTemplate") ? "template/"
                                  : str_eq(kind, "CronJob")     ? "spec/jobTemplate/spec/template/"
                                                                : "spec/template/",
                                  path + 1);
    append(build, specs, spec);
}

static struct gvk default_gvk(struct build *build, const char *text)
{
    const char **parts = build_split(build, text, ':');
    return (struct gvk){parts[1] && parts[2] ? parts[2] : "", str_or(parts[1], ""), parts[0]};
}

static const struct field_specs *default_specs(struct build *build)
{
    if (build->usage->default_specs)
        return build->usage->default_specs;
    struct field_specs *specs = new_specs(build, NULL, MOST_DEFAULTS);
    for (const char *row = defaults; *row; row += strlen(row) + 1) {
        const char **columns = build_split(build, row, '|');
        struct field_spec spec = {.referent = default_gvk(build, columns[1])};
        for (const char *section = columns[0]; *section; section++)
            for (const char **kind = build_split(build, columns[2], ' '); *kind; kind++) {
                spec.section = (enum section)section[0];
                spec.gvk = default_gvk(build, *kind);
                for (const char **path = build_split(build, columns[3], ' '); *path; path++)
                    add_default(build, specs, &spec, *path);
            }
    }
    return build->usage->default_specs = sorted(build, specs);
}

static bool is_same_list(struct build *build, const struct field_spec *a,
                         const struct field_spec *b)
{
    build_count_steps(build, 1);
    return a->section == b->section &&
           (a->section != SECTION_REFERENCES || build_same(build, a->order, b->order));
}

// As in kustomize, a spec is dropped if one with its path is there for the same kinds or for fewer.
static bool is_new(struct build *build, const struct field_specs *specs,
                   const struct field_spec *spec)
{
    for (size_t i = 0; i < specs->count; i++) {
        const struct field_spec *old = specs->items[i];
        if (!is_same_list(build, old, spec) || !gvk_selects(build, &spec->gvk, &old->gvk) ||
            !build_same(build, old->path, spec->path))
            continue;
        if (old->create != spec->create)
            build_refuse(build, "two field specs for %s differ in `create`; make them agree",
                         spec->path);
        return false;
    }
    return true;
}

static bool has_list_of(struct build *build, const struct field_specs *specs,
                        const struct field_spec *spec)
{
    for (size_t i = 0; specs && i < specs->count; i++)
        if (is_same_list(build, specs->items[i], spec))
            return true;
    return false;
}

const struct field_specs *field_specs_merge(struct build *build, const struct field_specs *old,
                                            const struct field_specs *added)
{
    if (!added || old == added)
        return old;
    if (!old && added == build->usage->default_specs)
        return added;
    struct field_specs *specs = new_specs(build, old, added->count);
    for (size_t i = 0; i < added->count; i++) {
        const struct field_spec *spec = added->items[i];
        if ((spec->section == SECTION_REFERENCES && !has_list_of(build, old, spec)) ||
            is_new(build, specs, spec))
            specs->items[specs->count++] = spec;
    }
    return sorted(build, specs);
}

static void append_entries(struct build *build, struct field_specs *specs, enum section section,
                           const struct json *entries, const struct json *referent)
{
    JSON_FOREACH (entry, entries)
        append(build, specs,
               &(struct field_spec){.section = section,
                                    .create = json_get_bool(entry, "create"),
                                    .gvk = gvk_read(build, entry),
                                    .referent = gvk_read(build, referent),
                                    .path = value_text_of(build, entry, "path")});
}

static const struct field_specs *read_configuration(struct build *build, const char *name)
{
    static const char sections[] = "PnamePrefix\0SnameSuffix\0Nnamespace\0CcommonLabels\0Llabels\0"
                                   "TtemplateLabels\0AcommonAnnotations\0Iimages\0Rreplicas\0";
    struct place outer = build->place;
    build->place.file = build_read_within(build, name, false);
    struct json *file = build_parse_one(build, build->place.file);
    if (file)
        shape_check(build, file, SHAPE_CONFIGURATION);
    size_t room = 0;
    JSON_FOREACH (section, file)
        JSON_FOREACH (entry, section) {
            const struct json *referrers = json_member(entry, "fieldSpecs");
            room += referrers ? referrers->length : 1;
        }
    struct field_specs *specs = new_specs(build, NULL, room);
    for (const char *section = sections; section < sections + sizeof sections - 1;
         section += strlen(section) + 1)
        append_entries(build, specs, (enum section)section[0], json_member(file, section + 1),
                       NULL);
    JSON_FOREACH (referent, json_member(file, "nameReference"))
        append_entries(build, specs, SECTION_REFERENCES, json_member(referent, "fieldSpecs"),
                       referent);
    build->place = outer;
    return sorted(build, specs);
}

const struct field_specs *field_specs_load(struct build *build, const struct json *kustomization)
{
    const struct field_specs *own = NULL;
    JSON_FOREACH (entry, json_member(kustomization, "configurations")) {
        build_enter(build, entry);
        own = field_specs_merge(build, own, read_configuration(build, entry->text));
    }
    return field_specs_merge(build, default_specs(build), own);
}

static void add_for_labels(struct build *build, struct field_specs *specs,
                           const struct field_spec *model)
{
    struct field_spec *spec = build_alloc(build, sizeof *spec);
    *spec = *model;
    spec->section = SECTION_LABELS;
    if (is_new(build, specs, spec))
        specs->items[specs->count++] = spec;
}

const struct field_specs *field_specs_for_labels(struct build *build, const struct field_specs *all,
                                                 const struct json *entry)
{
    static const char *parts[] = {"metadata", "labels", NULL};
    const struct json *fields = json_member(entry, "fields");
    struct field_specs *specs =
        new_specs(build, NULL, all->count + 1 + (fields ? fields->length : 0));
    append_entries(build, specs, SECTION_LABELS, fields, NULL);
    bool selectors = json_get_bool(entry, "includeSelectors");
    const char *sections = selectors ? "LC" : json_get_bool(entry, "includeTemplates") ? "LT" : "L";
    for (; *sections; sections++)
        for (size_t i = 0; i < all->count; i++)
            if (all->items[i]->section == (enum section)sections[0])
                add_for_labels(build, specs, all->items[i]);
    if (!selectors)
        add_for_labels(
            build, specs,
            &(struct field_spec){
                .create = true, .gvk = {"", "", ""}, .path = "metadata/labels", .parts = parts});
    return specs;
}

struct walk {
    struct build *build;
    const struct field_spec *spec;
    const struct field_visitor *visitor;
};

// A part that ends in [] names a list, which is never made, except from a null.
static struct json *step(const struct walk *walk, struct json *mapping, const char *const *parts)
{
    struct build *build = walk->build;
    size_t length = strlen(*parts);
    bool is_list = str_ends_with(*parts, "[]");
    char list_name[64] = "";
    if (is_list && length < sizeof list_name)
        memcpy(list_name, *parts, length - 2);
    const char *name = is_list ? list_name : *parts;
    build_count_steps(build, 2 + length / 4);
    if (strchr("[*", *name) || !name[strspn(name, "-0123456789")])
        build_refuse(build, "the field spec's path %s must name only fields", walk->spec->path);
    enum json_type type = is_list                                         ? JSON_ARRAY
                          : !walk->spec->create || !walk->visitor->create ? JSON_NULL
                          : parts[1]                                      ? JSON_OBJECT
                                                                          : walk->visitor->create;
    struct json *field = value_member(build, mapping, name);
    if (!field && type != JSON_NULL && !is_list)
        value_put(build, mapping, name, field = value_new(build, JSON_NULL));
    if (field && field->type == JSON_NULL && type != JSON_NULL) {
        field->type = type;
        field->text = type == JSON_STRING ? value_text(field) : NULL;
        field->length = field->text ? field->length : 0;
        field->line &= YAML_LINE_MASK;
        field->last = NULL;
    }
    return field;
}

static void descend(const struct walk *walk, struct json *value, const char *const *parts,
                    int depth)
{
    build_count_steps(walk->build, 1);
    if (value && depth >= JSON_MAX_DEPTH)
        build_refuse(walk->build, "the result is nested more than 100 levels deep");
    if (value && !*parts)
        walk->visitor->visit(walk->build, value, walk->visitor->context);
    else if (json_is(value, JSON_OBJECT))
        descend(walk, step(walk, value, parts), parts + 1, depth + 1);
    else if (json_is(value, JSON_ARRAY))
        JSON_FOREACH (element, value)
            descend(walk, element, parts, depth + 1);
    else if (!value_is_absent(value))
        build_refuse(walk->build, "expected a mapping or a list on the way to %s",
                     walk->spec->path);
}

void field_spec_visit(struct build *build, const struct field_spec *spec, struct resource *resource,
                      const struct field_visitor *visitor)
{
    build->subject = resource;
    descend(&(struct walk){build, spec, visitor}, resource->json, spec->parts, 0);
}
