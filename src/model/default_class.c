#include "model/default_class.h"

#include "base/str.h"

bool class_is_default(const struct storage_class *class)
{
    return str_eq(class->is_default, "true") || str_eq(class->is_beta_default, "true");
}

// The class tells the distribution, so the remedy is right on a worker and from afar too.
const char *default_class_remedy(struct arena *arena, const struct storage_class *other)
{
    const char *unmark = arena_printf(
        arena, "`kubectl annotate storageclass %s%s%s`", other->meta.name,
        str_eq(other->is_default, "true") ? " " DEFAULT_STORAGE_CLASS_ANNOTATION "-" : "",
        str_eq(other->is_beta_default, "true") ? " " BETA_DEFAULT_STORAGE_CLASS_ANNOTATION "-"
                                               : "");
    if (str_eq(other->k3s_addon, "local-storage"))
        return "name class orlop in them. Or, since k3s marks its class again at every start: move "
               "its volumes with `orlop volume migrate`, copy /usr/share/orlop/k3s.yaml to "
               "/etc/rancher/k3s/config.yaml.d/50-orlop.yaml on each server, and restart k3s";
    if (str_eq(other->meta.name, "topolvm-provisioner") && str_eq(other->provisioner, "topolvm.io"))
        return arena_printf(
            arena,
            "name class orlop in them. Or, since MicroShift marks its class again "
            "at every start: copy /usr/share/orlop/microshift.yaml to "
            "/etc/microshift/config.d/50-orlop.yaml, restart MicroShift, and run %s",
            unmark);
    return arena_printf(arena, "name class orlop in them, or run %s", unmark);
}
