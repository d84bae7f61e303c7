#include "share/use.h"

#include "base/str.h"
#include "csi/fields.h"
#include "kube/name.h"

#define SOURCE_PREFIX "orlop-share/"
#define RESERVED_PREFIX "openshift"

// The admission policy in vendor-manifests/shared-resource has the same list.
static const struct {
    enum share_type type;
    const char *share, *namespace, *name;
} reserved[] = {
    {SHARE_SECRET, "openshift-etc-pki-entitlement", "openshift-config-managed",
     "etc-pki-entitlement"},
};

static bool is_uid(const char *text)
{
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-";
    return !str_empty(text) && strlen(text) <= KUBE_LONGEST_NAME && !text[strspn(text, allowed)];
}

static int read_pod(const struct json *attributes, struct share_use *use, struct err *err)
{
    const struct {
        const char *key;
        const char **value;
        bool (*valid)(const char *text);
    } fields[] = {
        {"pod.name", &use->pod, kube_is_name},
        {"pod.namespace", &use->user.namespace, kube_is_label_name},
        {"pod.uid", &use->pod_uid, is_uid},
        {"serviceAccount.name", &use->user.account, kube_is_name},
    };
    for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
        const char *value = *fields[i].value = csi_map_added(attributes, fields[i].key);
        if (!value || !fields[i].valid(value))
            return err_set(err, -EINVAL,
                           "the kubelet sent no valid " CSI_KEY_PREFIX "%s; CSIDriver " SHARE_DRIVER
                           " needs podInfoOnMount: true",
                           fields[i].key);
    }
    if (!str_eq(str_or(csi_map_added(attributes, "ephemeral"), "true"), "true"))
        return err_set(
            err, -EINVAL,
            "a share cannot back a PersistentVolume; name it in a csi volume of the pod");
    return 0;
}

int share_use_from_attributes(const struct json *attributes, struct share_use *ret, struct err *err)
{
    *ret = (struct share_use){0};
    if (read_pod(attributes, ret, err) < 0)
        return err_code(err);
    unsigned named = 0;
    for (enum share_type type = 0; type < SHARE_TYPES; type++) {
        const char *share = json_string(json_member(attributes, share_kinds[type].attribute));
        if (share) {
            named++;
            ret->user.type = type;
            ret->user.share = share;
        }
    }
    if (named != 1 || str_empty(ret->user.share))
        return err_set(err, -EINVAL,
                       "set exactly one of sharedSecret and sharedConfigMap in the volume's "
                       "volumeAttributes to a share's name, and leave the other out");
    if (!kube_is_name(ret->user.share))
        return err_set(err, -EINVAL,
                       "\"%.80s\" cannot be a share's name; correct volumeAttributes.%s",
                       ret->user.share, share_kinds[ret->user.type].attribute);

    // What Go reads as false. Upstream takes everything else for true, typing errors included.
    static const char *const no[] = {"0", "f", "F", "false", "False", "FALSE", NULL};
    ret->refresh = !strv_contains(no, json_string(json_member(attributes, "refreshResource")));
    return 0;
}

const char *share_use_encode(struct arena *arena, const struct share_use *use)
{
    const struct share_user *user = &use->user;
    return arena_printf(arena, SOURCE_PREFIX "%s/%s/%s/%s/%s/%s/%s",
                        share_kinds[user->type].attribute, user->share, user->namespace,
                        user->account, use->pod, use->pod_uid, use->refresh ? "refresh" : "pinned");
}

bool share_use_decode(struct arena *arena, const char *source, struct share_use *ret)
{
    char *rest = arena_strdup(arena, str_after(source, SOURCE_PREFIX));
    ret->user.type = share_type_named(strsep(&rest, "/"));
    ret->user.share = strsep(&rest, "/");
    ret->user.namespace = strsep(&rest, "/");
    ret->user.account = strsep(&rest, "/");
    ret->pod = strsep(&rest, "/");
    ret->pod_uid = strsep(&rest, "/");
    // Fields after this one are a later version's.
    const char *mode = strsep(&rest, "/");
    ret->refresh = !str_eq(mode, "pinned");
    return mode && ret->user.type < SHARE_TYPES;
}

int share_validate(enum share_type type, const struct share *share, struct err *err)
{
    const char *kind = share_kinds[type].share.kind, *name = share->meta.name;
    bool allowed = !str_after(name, RESERVED_PREFIX);
    for (size_t i = 0; i < ARRAY_LEN(reserved) && !allowed; i++)
        allowed = reserved[i].type == type && str_eq(reserved[i].share, name) &&
                  str_eq(reserved[i].namespace, share->backing_namespace) &&
                  str_eq(reserved[i].name, share->backing_name);
    if (!allowed)
        return err_set(err, -EINVAL,
                       "%s %s has a reserved name, since it starts with \"" RESERVED_PREFIX
                       "\"; share the object under another",
                       kind, name);
    if (!kube_is_label_name(str_or(share->backing_namespace, "")) ||
        !kube_is_name(str_or(share->backing_name, "")))
        return err_set(err, -EINVAL,
                       "%s %s refers to no %s; its owner must give a valid name and namespace",
                       kind, name, share_kinds[type].backing.kind);
    return 0;
}
