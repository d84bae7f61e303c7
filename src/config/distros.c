#include "config/distros.h"

#include <ctype.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/file.h"
#include "base/names.h"
#include "base/str.h"
#include "codec/yaml.h"
#include "config/running_kubelet.h"

#define USUAL_KUBELET_DIR "/var/lib/kubelet"

static const struct distro {
    const char *name, *kubeconfig, *kubelet_dir;
    const char *has_run;      // exists once it has started, on a worker too
    const char *installed[5]; // any of these exists before that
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
    // Last, so that its leftovers cannot displace a distribution that an older Orlop found.
    {
        .name = "RKE2",
        .kubeconfig = "/etc/rancher/rke2/rke2.yaml",
        .kubelet_dir = USUAL_KUBELET_DIR,
        .has_run = "/var/lib/rancher/rke2",
        .installed = {"/usr/local/bin/rke2", "/usr/bin/rke2", "/opt/rke2", "/etc/rancher/rke2"},
        .settings = "/etc/rancher/rke2/config.yaml",
        .name_setting = "node-name",
        .drop_ins = "/etc/rancher/rke2/config.yaml.d",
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

// What the distribution's configuration says; each is NULL unless it is set.
struct choices {
    const char *node_name, *kubelet_dir;
};

static void read_kubelet_flag(const struct json *flag, struct choices *choices)
{
    const char *text = str_or(json_string(flag), "");
    const char *directory = str_after(text + strspn(text, "-"), "root-dir=");
    if (str_after(directory, "/"))
        choices->kubelet_dir = directory;
}

// k3s and RKE2 take one flag or a list.
static void read_kubelet_flags(const struct json *flags, struct choices *choices)
{
    read_kubelet_flag(flags, choices);
    if (json_is(flags, JSON_ARRAY))
        JSON_FOREACH (flag, flags)
            read_kubelet_flag(flag, choices);
}

// Errors are ignored: the file belongs to the distribution, which reports them itself.
static void read_settings(struct arena *arena, const char *path, const struct distro *distro,
                          struct choices *choices)
{
    struct json *settings;
    struct err ignored;
    if (yaml_read_mapping_file(arena, path, &settings, &ignored) < 0)
        return;
    choices->node_name =
        str_or(json_get_string(settings, distro->name_setting), choices->node_name);
    // The key replaces the flags of earlier files, unless it ends in "+".
    if (json_member(settings, "kubelet-arg"))
        choices->kubelet_dir = NULL;
    read_kubelet_flags(json_member(settings, "kubelet-arg"), choices);
    read_kubelet_flags(json_member(settings, "kubelet-arg+"), choices);
}

static struct choices read_choices(struct arena *arena, const char *root,
                                   const struct distro *distro)
{
    struct choices choices = {0};
    struct err ignored;
    if (!distro || !distro->settings)
        return choices;
    read_settings(arena, arena_printf(arena, "%s%s", root, distro->settings), distro, &choices);
    const char **drop_ins = NULL;
    config_drop_ins(arena, arena_printf(arena, "%s%s", root, distro->drop_ins), &drop_ins,
                    &ignored);
    for (; drop_ins && *drop_ins; drop_ins++)
        read_settings(arena, *drop_ins, distro, &choices);

    auto_buf struct buf pinned = {0};
    if (distro->pinned_name)
        file_read(AT_FDCWD, arena_printf(arena, "%s%s", root, distro->pinned_name), 256, &pinned,
                  &ignored);
    if (pinned.length > 0)
        choices.node_name = arena_strndup(arena, pinned.data, strcspn(pinned.data, " \r\n"));
    return choices;
}

struct distro_facts config_detect_distro(struct arena *arena, const char *root)
{
    auto_arena struct arena scratch = {0};
    const struct distro *distro = detect(root);
    struct choices choices = read_choices(&scratch, root, distro);
    struct utsname host;
    uname(&host);
    char *node_name = arena_strdup(arena, str_or(choices.node_name, host.nodename));
    for (char *c = node_name; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    const char *usual =
        str_or(choices.kubelet_dir, distro ? distro->kubelet_dir : USUAL_KUBELET_DIR);
    char *kubelet_dir =
        arena_strdup(arena, str_or(config_running_kubelet_dir(&scratch, root, usual), usual));
    for (size_t length = strlen(kubelet_dir); length > 1 && kubelet_dir[length - 1] == '/';)
        kubelet_dir[--length] = '\0';
    return (struct distro_facts){
        .name = distro ? distro->name : NULL,
        .kubelet_dir = kubelet_dir,
        .expects_kubelet = distro || exists(root, kubelet_dir),
        .node_name = node_name,
    };
}

const char *config_marker_dir(struct arena *arena, const char *kubelet_dir)
{
    return arena_printf(arena, "%s/plugins/" HOSTPATH_DRIVER, kubelet_dir);
}

bool config_uses_own_marker(const struct config *config)
{
    return !config->kubelet_dir || str_eq(config->state_dir, CONFIG_DEFAULT_STATE_DIR);
}

const char **config_marker_dirs(struct arena *arena, const struct config *config,
                                const char *kubelet_dir)
{
    const char **dirs = arena_alloc(arena, (ARRAY_LEN(distros) + 3) * sizeof *dirs);
    size_t count = 0;
    dirs[count++] = config_marker_dir(arena, kubelet_dir);
    if (config_uses_own_marker(config))
        dirs[count++] = CONFIG_OWN_MARKER_DIR;
    for (size_t i = 0; !config->kubelet_dir && i < ARRAY_LEN(distros); i++) {
        const char *dir = config_marker_dir(arena, distros[i].kubelet_dir);
        if (!strv_contains(dirs, dir))
            dirs[count++] = dir;
    }
    return dirs;
}
