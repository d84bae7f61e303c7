// The check of `orlop doctor` for pods whose claims are snapshotted at different instants.
#include "base/map.h"
#include "base/str.h"
#include "kube/name.h"
#include "model/timetable.h"
#include "tasks/doctor.h"

enum { MOST_PODS_NAMED = 5 };

#define SCHEDULE_FIELDS                                                                            \
    "metadata.name metadata.namespace metadata.labels[" SCHEDULE_GROUP_KEY "] "                    \
    "metadata.annotations[" SCHEDULE_GROUP_KEY "] "                                                \
    "metadata.annotations[" SCHEDULE_INTERVAL_ANNOTATION "] "                                      \
    "metadata.annotations[" SCHEDULE_AT_ANNOTATION "] "

struct search {
    struct doctor *doctor;
    struct map classes; // of struct storage_class
    struct map groups;  // by claim: its group's name, or "" if it is scheduled alone
    unsigned found;
};

static int note_class(void *context, const struct json *object)
{
    struct search *search = context;
    struct kube_object *class = kube_object_decode(&storage_class_kind, object);
    if (class)
        free(map_put(&search->classes, class->key, class));
    return 0;
}

static int note_claim(void *context, const struct json *object)
{
    struct search *search = context;
    struct arena *arena = search->doctor->arena;
    auto_free struct claim *claim = (void *)kube_object_decode(&claim_kind, object);
    if (!claim)
        return 0;
    const struct storage_class *class = map_get(&search->classes, claim_class_name(claim));
    const struct schedule_annotations *of_class = class ? &class->schedule : NULL;
    const char *group = timetable_group(&claim->schedule, of_class);
    struct timetable timetable;
    if (group || (timetable_read(&claim->schedule, of_class, &timetable, &(struct err){0}) == 0 &&
                  timetable.interval_ns))
        map_put(&search->groups, arena_strdup(arena, claim->meta.key),
                arena_strdup(arena, str_or(group, "")));
    return 0;
}

static int inspect_pod(void *context, const struct json *object)
{
    struct search *search = context;
    struct arena *arena = search->doctor->arena;
    auto_arena struct arena scratch = {0};
    auto_free struct pod *pod = (void *)kube_object_decode(&pod_kind, object);
    const char *first = NULL, *first_group = NULL;
    for (const char *const *name = pod ? pod->claims : NULL; name && *name; name++) {
        const char *group =
            map_get(&search->groups, kube_key(&scratch, pod->meta.namespace, *name));
        if (!group || str_eq(*name, first) || (*group && str_eq(group, first_group)))
            continue;
        if (!first) {
            first = *name;
            first_group = group;
            continue;
        }
        if (search->found++ < MOST_PODS_NAMED)
            doctor_find(search->doctor, CONDITION_NOTICE, "Groups",
                        arena_printf(arena,
                                     "pod %s uses claims %s and %s, whose scheduled snapshots show "
                                     "different instants",
                                     pod->meta.key, first, *name),
                        arena_printf(arena,
                                     "if they have to be restored together, run `kubectl -n %s "
                                     "annotate --overwrite pvc %s %s " SCHEDULE_GROUP_KEY "=%s`",
                                     pod->meta.namespace, first, *name,
                                     str_or(first_group, str_or(group, "NAME"))));
        break;
    }
    return 0;
}

static int search_kind(struct search *search, struct kube_sync *api, const struct kube_kind *kind,
                       const char *fields, kube_visit_fn *visit, struct err *err)
{
    return kube_sync_each(api, kube_sync_list_path(api, kind, NULL), fields, visit, search, err);
}

void doctor_check_schedules(struct doctor *doctor, struct kube_sync *api)
{
    struct search search = {.doctor = doctor};
    struct err err;
    int r = search_kind(&search, api, &storage_class_kind, SCHEDULE_FIELDS, note_class, &err);
    if (r == 0)
        r = search_kind(&search, api, &claim_kind, SCHEDULE_FIELDS "spec.storageClassName",
                        note_claim, &err);
    if (r == 0 && search.groups.count > 1)
        r = search_kind(&search, api, &pod_kind, "metadata.name metadata.namespace spec.volumes",
                        inspect_pod, &err);
    if (r < 0)
        doctor_find(doctor, CONDITION_NOTICE, "Groups",
                    arena_printf(doctor->arena, "not checked: %s", err.msg),
                    "give an administrator's --kubeconfig");
    else if (search.found == 0)
        doctor_find(doctor, CONDITION_OK, "Groups", "no pod has claims that are scheduled apart",
                    NULL);
    else if (search.found > MOST_PODS_NAMED)
        doctor_find(doctor, CONDITION_NOTICE, "Groups",
                    arena_printf(doctor->arena, "%u more pods have claims that are scheduled apart",
                                 search.found - MOST_PODS_NAMED),
                    "deal with those above, and run this again");
    MAP_FOREACH (void, class, &search.classes)
        free(class);
    map_free(&search.classes);
    map_free(&search.groups);
}
