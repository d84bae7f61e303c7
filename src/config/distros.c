#include "config/distros.h"

#include <ctype.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/file.h"
#include "base/str.h"
#include "codec/yaml.h"
#include "config/config.h"

#define USUAL_KUBELET_DIR "/var/lib/kubelet"

static const struct distro {
    const char *name, *kubeconfig, *kubelet_dir;
    const char *has_run;      // exists once it has started, on a worker too
    const char *installed[4]; // any of these exists before that
    const char *pinned_name;  // a file that holds the node's name
    const char *settings;     // a YAML file that may set the name,
    const char *name_setting; // under this key;
    const char *drop_ins;     // and a directory of more such files
} distros[] = {
    {
        .name = "MicroShift",
        .kubeconfig = "/var/lib/microshift/resources/kubeadmin/kubeconfig",
        .kubelet_dir = USUAL_KUBELET_DIR,
        .has_run = "/var/lib/microshift",
        .installed = {"/usr/bin/microshift", "/etc/microshift"},
        .pinned_name = "/var/lib/microshift/.nodename",
        .settings = "/etc/microshift/config.yaml",
        .name_setting = "node.hostnameOverride",
        .drop_ins = "/etc/microshift/config.d",
    },
    {
        .name = "k3s",
        .kubeconfig = "/etc/rancher/k3s/k3s.yaml",
        .kubelet_dir = USUAL_KUBELET_DIR,
        .has_run = "/var/lib/rancher/k3s",
        .installed = {"/usr/local/bin/k3s", "/usr/bin/k3s", "/etc/rancher/k3s"},
        .settings = "/etc/rancher/k3s/config.yaml",
        .name_setting = "node-name",
        .drop_ins = "/etc/rancher/k3s/config.yaml.d",
    },
    {
        .name = "k0s",
        .kubeconfig = "/var/lib/k0s/pki/admin.conf",
        .kubelet_dir = "/var/lib/k0s/kubelet",
        .has_run = "/var/lib/k0s",
        .installed = {"/usr/local/bin/k0s", "/usr/bin/k0s", "/etc/k0s"},
    },
    {
        .name = "MicroK8s",
        .kubeconfig = "/var/snap/microk8s/current/credentials/client.config",
        .kubelet_dir = "/var/snap/microk8s/common/var/lib/kubelet",
        .has_run = "/var/snap/microk8s/current",
        .installed = {"/snap/microk8s"},
    },
    {
        .name = "kubeadm",
        .kubeconfig = "/etc/kubernetes/admin.conf",
        .kubelet_dir = USUAL_KUBELET_DIR,
        .has_run = "/etc/kubernetes/kubelet.conf",
        .installed = {"/usr/bin/kubeadm", "/usr/local/bin/kubeadm"},
    },
};

const char **config_kubeconfig_candidates(struct arena *arena)
{
    const char *list = str_or(getenv("KUBECONFIG"), "");
    const char **paths =
        arena_alloc(arena, (strlen(list) + ARRAY_LEN(distros) + 2) * sizeof *paths);
    size_t count = 0;
    for (list += strspn(list, ":"); *list; list += strspn(list, ":")) {
        size_t length = strcspn(list, ":");
        paths[count++] = arena_strndup(arena, list, length);
        list += length;
    }
    if (count > 0)
        return paths;
    paths[count++] = "/etc/orlop/kubeconfig";
    for (size_t i = 0; i < ARRAY_LEN(distros); i++)
        paths[count++] = distros[i].kubeconfig;
    return paths;
}

static bool exists(const char *root, const char *path)
{
    auto_free char *full = xprintf("%s%s", root, path);
    return access(full, F_OK) == 0;
}

static const struct distro *detect(const char *root)
{
    for (size_t i = 0; i < ARRAY_LEN(distros); i++)
        if (exists(root, distros[i].has_run))
            return &distros[i];
    for (size_t i = 0; i < ARRAY_LEN(distros); i++)
        for (const char *const *path = distros[i].installed; *path; path++)
            if (exists(root, *path))
                return &distros[i];
    return NULL;
}

// Errors are ignored: the file belongs to the distribution, which reports them itself.
static const char *name_in_settings(struct arena *arena, const char *path, const char *key)
{
    struct json *settings;
    struct err ignored;
    return yaml_read_mapping_file(arena, path, &settings, &ignored) < 0
               ? NULL
               : json_get_string(settings, key);
}

static const char *chosen_node_name(struct arena *arena, const char *root,
                                    const struct distro *distro)
{
    struct err ignored;
    auto_buf struct buf pinned = {0};
    if (distro->pinned_name)
        file_read(AT_FDCWD, arena_printf(arena, "%s%s", root, distro->pinned_name), 256, &pinned,
                  &ignored);
    if (pinned.length > 0)
        return arena_strndup(arena, pinned.data, strcspn(pinned.data, " \r\n"));
    if (!distro->settings)
        return NULL;

    const char *name = name_in_settings(arena, arena_printf(arena, "%s%s", root, distro->settings),
                                        distro->name_setting);
    const char **drop_ins = NULL;
    config_drop_ins(arena, arena_printf(arena, "%s%s", root, distro->drop_ins), &drop_ins,
                    &ignored);
    for (; drop_ins && *drop_ins; drop_ins++)
        name = str_or(name_in_settings(arena, *drop_ins, distro->name_setting), name);
    return name;
}

struct distro_facts config_detect_distro(struct arena *arena, const char *root)
{
    auto_arena struct arena scratch = {0};
    const struct distro *distro = detect(root);
    struct utsname host;
    uname(&host);
    char *node_name = arena_strdup(
        arena, str_or(distro ? chosen_node_name(&scratch, root, distro) : NULL, host.nodename));
    for (char *c = node_name; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return (struct distro_facts){
        .name = distro ? distro->name : NULL,
        .kubelet_dir = distro ? distro->kubelet_dir : USUAL_KUBELET_DIR,
        .node_name = node_name,
    };
}
