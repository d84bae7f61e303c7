#include "working_dir.h"

#include <sys/utsname.h>

#include "base/str.h"
#include "config/config.h"
#include "config/distros.h"

static struct config load(struct arena *arena, const char *text)
{
    struct err err = {0};
    struct config config;
    put_file("config.yaml", text);
    assert_ok(config_load(arena, "config.yaml", &config, &err), &err);
    return config;
}

static void files_that_set_nothing_give_the_defaults(void **state)
{
    static const char *const texts[] = {"", "{}", "# nothing\n", "---\n", "stateDir:\napply: ~\n"};
    auto_arena struct arena arena = {0};
    for (size_t i = 0; i < ARRAY_LEN(texts); i++) {
        struct config config = load(&arena, texts[i]);
        assert_string_equal(config.state_dir, "/var/lib/orlop");
        assert_string_equal(config.socket, "/run/orlop/orlop.sock");
        assert_true(!config.kubeconfig && !config.node_name && !config.kubelet_dir);
        assert_true(config.apply && config.hostpath && !config.overcommit);
        assert_int_equal(config.snapshot_controller, CONFIG_AUTO);
        assert_int_equal(config.log_level, LOG_LEVEL_INFO);
        assert_true(config.reserve.bytes < 0 && config.reserve.percent == 20);
        assert_int_equal(config.keep_deleted_ms, 24 * 3600 * 1000);
    }
}

static void every_key_is_read_from_a_file_saved_on_windows(void **state)
{
    auto_arena struct arena arena = {0};
    struct config config = load(
        &arena, "\xef\xbb\xbf# edge\r\nkubeconfig: /k\r\nnodeName: edge-1.example\r\n"
                "stateDir: /data/my orlop//\r\nkubeletDir: '/'\r\nsocket: /s # here\r\n"
                "logLevel: debug\r\napply: no\r\nhostpath: \"false\"\r\nsnapshotController: on\r\n"
                "reserve: 1.5Gi\r\novercommit: True\r\nkeepDeleted: 7d\r\n");
    assert_string_equal(config.kubeconfig, "/k");
    assert_string_equal(config.node_name, "edge-1.example");
    assert_string_equal(config.state_dir, "/data/my orlop");
    assert_string_equal(config.kubelet_dir, "/");
    assert_string_equal(config.socket, "/s");
    assert_int_equal(config.log_level, LOG_LEVEL_DEBUG);
    assert_true(!config.apply && !config.hostpath && config.overcommit);
    assert_int_equal(config.snapshot_controller, CONFIG_ON);
    assert_int_equal(config.reserve.bytes, 1536 << 20);
    assert_int_equal(config.keep_deleted_ms, 7 * 24 * 3600 * 1000);
}

static void modes_and_reserves_have_several_spellings(void **state)
{
    auto_arena struct arena arena = {0};
    assert_int_equal(load(&arena, "snapshotController: off").snapshot_controller, CONFIG_OFF);
    assert_int_equal(load(&arena, "snapshotController: 'off'").snapshot_controller, CONFIG_OFF);
    assert_int_equal(load(&arena, "snapshotController: 'on'").snapshot_controller, CONFIG_ON);
    assert_int_equal(load(&arena, "reserve: 0").reserve.bytes, 0);
    assert_int_equal(load(&arena, "reserve: 1048576").reserve.bytes, 1 << 20);
    assert_int_equal(load(&arena, "keepDeleted: 0").keep_deleted_ms, 0);
    struct config_share share = load(&arena, "reserve: 5%").reserve;
    assert_true(share.bytes < 0 && share.percent == 5);
}

static void errors_name_the_file_the_line_and_the_key(void **state)
{
    static const char *const cases[][2] = {
        {"\n\nstatedir: /x", "config.yaml:3: statedir: unknown key (did you mean \"stateDir\"?)"},
        {"kubelet-dir: /x", "config.yaml:1: kubelet-dir: unknown key (did you mean \"kubeletDir\""},
        {"banana:", "config.yaml:1: banana: unknown key; the keys are kubeconfig, nodeName"},
        {"stateDir: data", "config.yaml:1: stateDir: expected an absolute path, not \"data\""},
        {"stateDir: [/a]", "stateDir: expected an absolute path, not a list"},
        {"stateDir: \"/a\\0b\"", "config.yaml:1: "},
        {"apply: 1", "apply: expected true or false, not \"1\""},
        {"hostpath: {a: b}", "hostpath: expected true or false, not a mapping"},
        {"logLevel: warning", "expected error, warn, info or debug, not \"warning\" (did you mean"},
        {"snapshotController: atuo", "(did you mean \"auto\"?)"},
        {"nodeName: Edge_1", "nodeName: expected a Node's name"},
        {"nodeName: 007", "put it in quotes"},
        {"reserve: 100%", "reserve: expected a size such as 5Gi"},
        {"reserve: 5GB", "reserve: expected a size such as 5Gi"},
        {"reserve: -1Gi", "reserve: expected a size such as 5Gi"},
        {"reserve: 20", "\"20\" means 20 B; give a unit"},
        {"reserve: 500m", "\"500m\" means 1 B; give a unit"},
        {"keepDeleted: 24", "keepDeleted: expected a duration such as 24h"},
        {"keepDeleted: -1h", "keepDeleted: expected a duration such as 24h"},
        {"keepDeleted: [1h]", "keepDeleted: expected a duration such as 24h"},
        {"apply: true\napply: false", "config.yaml:2: "},
        {"apply: true\n\tsocket: /s", "config.yaml:2: "},
        {"- apply", "config.yaml:1: "},
    };
    auto_arena struct arena arena = {0};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct config config;
        struct err err = {0};
        put_file("config.yaml", cases[i][0]);
        if (config_load(&arena, "config.yaml", &config, &err) == 0)
            fail_msg("accepted %s", cases[i][0]);
        assert_contains(err.msg, cases[i][1]);
    }
}

static void drop_ins_override_in_order_of_name(void **state)
{
    auto_arena struct arena arena = {0};
    put_file("config.d/20-site.yml", "nodeName: twenty");
    put_file("config.d/10-image.yaml", "nodeName: ten\nreserve: 3%");
    put_file("config.d/30-old.yaml.rpmsave", "nodeName: ignored");
    put_file("config.d/.#40-lock.yaml", "not: [yaml");
    struct config config = load(&arena, "nodeName: main\nreserve: 1Gi\napply: false");
    assert_string_equal(config.node_name, "twenty");
    assert_true(config.reserve.bytes < 0 && config.reserve.percent == 3 && !config.apply);

    struct err err = {0};
    put_file("config.d/15-bad.yaml", "\naply: true");
    assert_int_equal(config_load(&arena, "config.yaml", &config, &err), -EINVAL);
    assert_contains(err.msg, "config.d/15-bad.yaml:2: aply");
    assert_int_equal(config_load(&arena, "named-but-missing.yaml", &config, &err), -ENOENT);
}

static void pools_are_read_with_their_settings(void **state)
{
    auto_arena struct arena arena = {0};
    struct config config = load(&arena, "defaultPool: fast\n"
                                        "pools:\n"
                                        "  cameras: {path: /mnt/big/orlop/, reserve: 2%}\n"
                                        "  fast: {path: /fast, size: 300Mi, reserve: 0}\n"
                                        "  image-2: {path: /x, size: null, reserve: null}\n");
    const struct config_pool *pools = config.pools.each;
    assert_int_equal(config.pools.count, 3);
    assert_string_equal(config.default_pool, "fast");
    assert_string_equal(pools[0].name, "cameras");
    assert_string_equal(pools[0].path, "/mnt/big/orlop");
    assert_true(pools[0].has_reserve && !pools[0].file_bytes);
    assert_int_equal(config_share_bytes(&pools[0].reserve, 1000), 20);
    assert_int_equal(pools[1].file_bytes, 300 << 20);
    assert_true(pools[1].has_reserve);
    assert_int_equal(config_share_bytes(&pools[1].reserve, 1000), 0);
    assert_true(!pools[2].has_reserve && !pools[2].file_bytes);

    static const char *const none[] = {"", "pools:", "pools: {}", "defaultPool: default"};
    for (size_t i = 0; i < ARRAY_LEN(none); i++) {
        config = load(&arena, none[i]);
        assert_true(config.pools.count == 0 && !config.default_pool);
    }
}

static void assert_refused(const char *text, const char *part)
{
    auto_arena struct arena arena = {0};
    struct config config;
    struct err err = {0};
    put_file("config.yaml", text);
    if (config_load(&arena, "config.yaml", &config, &err) == 0)
        fail_msg("accepted %s", text);
    assert_contains(err.msg, part);
}

#define FORTY "a123456789b123456789c123456789d123456789"

static void mistakes_in_pools_name_the_pool_and_its_line(void **state)
{
    static const char *const cases[][2] = {
        {"pools: [a]", "config.yaml:1: pools: expected a mapping from each pool's name"},
        {"pools:\n  a: {path: /a}\n  b: /b", "pools: b (line 3): expected a mapping such as"},
        {"pools: {a: {size: 1Gi}}", "a (line 1): it has no path"},
        {"pools: {a: {path: null}}", "it has no path"},
        {"pools: {a: {path: here}}", "path: expected an absolute path"},
        {"pools: {a: {path: /a, sise: 1Gi}}", "(did you mean \"size\"?)"},
        {"pools: {a: {path: /a, size: 299Mi}}", "size: expected a size of at least 300Mi"},
        {"pools: {a: {path: /a, size: 40}}", "size: expected a size of at least 300Mi"},
        {"pools: {a: {path: /a, size: 50%}}", "size: expected a size of at least 300Mi"},
        {"pools: {a: {path: /a, size: [1Gi]}}", "size: expected a size of at least 300Mi"},
        {"pools: {a: {path: /a, reserve: 100%}}", "reserve: expected a size such as 5Gi"},
        {"pools: {a: {path: /a, path: /b}}", "twice"},
        {"pools: {a: {path: /a}, a: {path: /b}}", "twice"},
        {"pools: {default: {path: /a}}", "set by the keys stateDir and reserve"},
        {"pools: {image: {path: /a}}", "the name of another pool's"},
        {"pools: {a-image: {path: /a}}", "the name of another pool's"},
        {"pools: {Big: {path: /a}}", "lower-case letters"},
        {"pools: {-a: {path: /a}}", "lower-case letters"},
        {"pools: {a-: {path: /a}}", "lower-case letters"},
        {"pools: {../a: {path: /a}}", "lower-case letters"},
        {"pools: {'': {path: /a}}", "lower-case letters"},
        {"pools: {" FORTY "e: {path: /a}}", "up to 40"},
        {"pools: {a: {path: /a}}\ndefaultPool: b", "config.yaml:2: defaultPool: there is no pool"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
    assert_null(config_check_pool_name(FORTY));
}

static void a_drop_in_adds_pools_and_replaces_whole_ones(void **state)
{
    auto_arena struct arena arena = {0};
    put_file("config.d/site.yaml", "pools: {a: {path: /new}, c: {path: /c}}");
    struct config config =
        load(&arena, "defaultPool: c\npools: {a: {path: /a, size: 1Gi}, b: {path: /b}}");
    assert_int_equal(config.pools.count, 3);
    assert_string_equal(config.pools.each[0].path, "/new");
    assert_int_equal(config.pools.each[0].file_bytes, 0);
    assert_string_equal(config.pools.each[1].name, "b");
    assert_string_equal(config.default_pool, "c");

    put_file("config.d/site.yaml", "\n\ndefaultPool: gone");
    assert_refused("pools: {a: {path: /a}}\ndefaultPool: a", "config.d/site.yaml:3: defaultPool");
}

static void the_files_together_have_at_most_sixteen_pools(void **state)
{
    auto_arena struct arena arena = {0};
    const char *text = "pools:\n";
    for (int i = 1; i <= 16; i++)
        text = arena_printf(&arena, "%s  p%d: {path: /p%d}\n", text, i, i);
    put_file("config.d/site.yaml", "pools: {p16: {path: /other}}");
    assert_int_equal(load(&arena, text).pools.count, 16);
    put_file("config.d/site.yaml", "pools: {p17: {path: /p17}}");
    assert_refused(text, "site.yaml:1: pools: a node has at most 16 pools");
}

static void a_lenient_reader_takes_what_it_can_and_names_the_first_mistake(void **state)
{
    (void)state;
    static const char *const mistakes[] = {"aply: true", "reserve: 5GB", "apply: [", "- apply"};
    auto_arena struct arena arena = {0};
    struct config config;
    struct err mistake;
    put_file("config.d/later.yaml", "banana: 1\nnodeName: later");
    for (size_t i = 0; i < ARRAY_LEN(mistakes); i++) {
        put_file("config.yaml", arena_printf(&arena, "%s\nsocket: /here", mistakes[i]));
        assert_int_equal(config_load_leniently(&arena, "config.yaml", &config, &mistake), 0);
        assert_int_equal(mistake.code, -EINVAL);
        assert_contains(mistake.msg, "config.yaml:");
        assert_string_equal(config.socket, "/here");
        assert_string_equal(config.node_name, "later");
    }
    assert_int_equal(config_load_leniently(&arena, "missing.yaml", &config, &mistake), -ENOENT);
}

static void flags_override_and_may_be_relative(void **state)
{
    auto_arena struct arena arena = {0};
    struct err err = {0};
    struct config config = load(&arena, "stateDir: /from-file");
    assert_ok(config_override(&arena, &config, "stateDir", "state-dir", "here/", &err), &err);
    assert_string_equal(config.state_dir, arena_printf(&arena, "%s/here", (char *)*state));
    assert_ok(config_override(&arena, &config, "nodeName", "node-name", "007", &err), &err);
    assert_string_equal(config.node_name, "007");
    assert_int_equal(config_override(&arena, &config, "nodeName", "node-name", "a b", &err),
                     -EINVAL);
    assert_contains(err.msg, "--node-name: expected");
}

static void distributions_are_recognised_before_and_after_their_first_start(void **state)
{
    static const struct {
        const char *file, *name, *kubelet_dir;
    } cases[] = {
        {"unrelated", NULL, "/var/lib/kubelet"},
        {"usr/bin/microshift", "MicroShift", "/var/lib/kubelet"},
        {"usr/local/bin/k3s", "k3s", "/var/lib/kubelet"},
        {"usr/local/bin/k0s", "k0s", "/var/lib/k0s/kubelet"},
        {"var/snap/microk8s/current/args", "MicroK8s", "/var/snap/microk8s/common/var/lib/kubelet"},
        {"etc/kubernetes/kubelet.conf", "kubeadm", "/var/lib/kubelet"},
        {"usr/local/bin/rke2", "RKE2", "/var/lib/kubelet"},
    };
    auto_arena struct arena arena = {0};
    struct utsname host;
    uname(&host);
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        put_file(arena_printf(&arena, "%zu/%s", i, cases[i].file), "");
        struct distro_facts facts = config_detect_distro(&arena, arena_printf(&arena, "%zu", i));
        assert_string_equal(str_or(facts.name, ""), str_or(cases[i].name, ""));
        assert_string_equal(facts.kubelet_dir, cases[i].kubelet_dir);
        assert_int_equal(facts.expects_kubelet, cases[i].name != NULL);
        assert_int_equal(strcasecmp(facts.node_name, host.nodename), 0);
    }
    put_file("5/usr/local/bin/k0s", "installed, but never run");
    assert_string_equal(config_detect_distro(&arena, "5").name, "kubeadm");
}

static void the_node_name_follows_the_distribution(void **state)
{
    auto_arena struct arena arena = {0};
    put_file("m/etc/microshift/config.yaml", "node: {hostnameOverride: Main}");
    assert_string_equal(config_detect_distro(&arena, "m").node_name, "main");
    put_file("m/etc/microshift/config.d/10.yaml", "node: {hostnameOverride: drop-in}");
    put_file("m/etc/microshift/config.d/20.yaml", "storage: {driver: none}");
    assert_string_equal(config_detect_distro(&arena, "m").node_name, "drop-in");
    put_file("m/var/lib/microshift/.nodename", "pinned\n");
    assert_string_equal(config_detect_distro(&arena, "m").node_name, "pinned");
    put_file("k/etc/rancher/k3s/config.yaml.d/name.yaml", "node-name: agent");
    assert_string_equal(config_detect_distro(&arena, "k").node_name, "agent");
}

static void the_kubelet_directory_follows_the_flags_in_the_configuration(void **state)
{
    static const char *const steps[][3] = {
        {"config.yaml", "kubelet-arg: [v=2, root-dir=/data/one/]", "/data/one"},
        {"config.yaml.d/1.yaml", "kubelet-arg+: [max-pods=9]", "/data/one"},
        {"config.yaml.d/2.yaml", "kubelet-arg+: --root-dir=/data/two", "/data/two"},
        {"config.yaml.d/3.yaml", "kubelet-arg: [root-dir=relative, {}]", "/var/lib/kubelet"},
    };
    auto_arena struct arena arena = {0};
    for (size_t i = 0; i < ARRAY_LEN(steps); i++) {
        put_file(arena_printf(&arena, "r/etc/rancher/rke2/%s", steps[i][0]), steps[i][1]);
        assert_string_equal(config_detect_distro(&arena, "r").kubelet_dir, steps[i][2]);
    }
}

static void kubeconfig_in_the_environment_replaces_the_search(void **state)
{
    auto_arena struct arena arena = {0};
    setenv("KUBECONFIG", ":/a::/b c:", true);
    const char **paths = config_kubeconfig_candidates(&arena);
    assert_int_equal(strv_length(paths), 2);
    assert_string_equal(paths[1], "/b c");
    unsetenv("KUBECONFIG");
    paths = config_kubeconfig_candidates(&arena);
    assert_string_equal(paths[0], "/etc/orlop/kubeconfig");
    assert_true(strv_contains(paths, "/etc/rancher/k3s/k3s.yaml"));
    assert_string_equal(paths[strv_length(paths) - 1], "/etc/rancher/rke2/rke2.yaml");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_WORKING_DIR(files_that_set_nothing_give_the_defaults),
        IN_WORKING_DIR(every_key_is_read_from_a_file_saved_on_windows),
        IN_WORKING_DIR(modes_and_reserves_have_several_spellings),
        IN_WORKING_DIR(errors_name_the_file_the_line_and_the_key),
        IN_WORKING_DIR(drop_ins_override_in_order_of_name),
        IN_WORKING_DIR(pools_are_read_with_their_settings),
        IN_WORKING_DIR(mistakes_in_pools_name_the_pool_and_its_line),
        IN_WORKING_DIR(a_drop_in_adds_pools_and_replaces_whole_ones),
        IN_WORKING_DIR(the_files_together_have_at_most_sixteen_pools),
        IN_WORKING_DIR(a_lenient_reader_takes_what_it_can_and_names_the_first_mistake),
        IN_WORKING_DIR(flags_override_and_may_be_relative),
        IN_WORKING_DIR(distributions_are_recognised_before_and_after_their_first_start),
        IN_WORKING_DIR(the_node_name_follows_the_distribution),
        IN_WORKING_DIR(the_kubelet_directory_follows_the_flags_in_the_configuration),
        cmocka_unit_test(kubeconfig_in_the_environment_replaces_the_search),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
