#include "unit.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/str.h"
#include "kube/client/kubeconfig.h"
#include "sample_pki.h"

#define SERVER "server: https://api.example:6443"
#define AUTHORITY "certificate-authority: ca.crt"
#define CERTIFICATE "client-certificate: own.crt"

static struct arena arena;
static char directory[] = "/tmp/orlop-kubeconfig-XXXXXX";
static const char *ca_pem, *key_pem;

static const char *put(const char *name, const char *text)
{
    struct err err;
    const char *path = arena_printf(&arena, "%s/%s", directory, name);
    assert_ok(file_write_flushed(AT_FDCWD, path, text, strlen(text), &err), &err);
    return path;
}

// The cluster's settings are on lines 5 and 6, and the user's on lines 10 and 11.
struct settings {
    const char *cluster[2], *user[2];
};

static const char *put_config(struct settings given)
{
    return put("config",
               arena_printf(&arena,
                            "current-context: here\n"
                            "clusters:\n- name: c\n  cluster:\n    %s\n    %s\n"
                            "users:\n- name: u\n  user:\n    %s\n    %s\n"
                            "- {name: other, user: {exec: {command: x}}}\n"
                            "contexts:\n- {name: there, context: {}}\n"
                            "- {name: here, context: {cluster: c, user: u}}\n",
                            str_or(given.cluster[0], SERVER), str_or(given.cluster[1], AUTHORITY),
                            str_or(given.user[0], "token: SECRET"), str_or(given.user[1], "")));
}

static void load(struct settings given, struct kubeconfig *config)
{
    struct err err;
    assert_ok(kubeconfig_load(put_config(given), config, &err), &err);
}

static void assert_refused(const char *path, const char *expected)
{
    struct kubeconfig config;
    struct err err;
    assert_int_equal(kubeconfig_load(path, &config, &err), -EINVAL);
    assert_contains(err.msg, arena_printf(&arena, "%s:%s", path, expected));
    assert_null(strstr(err.msg, "SECRET"));
}

static int make_files(void **state)
{
    assert_non_null(mkdtemp(directory));
    ca_pem = sample_pem(&arena, "CERTIFICATE", sample_certificate(&arena, 1, NULL, 1));
    key_pem = sample_pem(&arena, "EC PRIVATE KEY", sample_key(&arena, 2));
    const char *own = sample_pem(&arena, "CERTIFICATE", sample_certificate(&arena, 2, NULL, 2));
    put("ca.crt", ca_pem);
    put("own.crt", own);
    put("other.key", sample_pem(&arena, "EC PRIVATE KEY", sample_key(&arena, 3)));
    put("short.crt", arena_strndup(&arena, ca_pem, 100));
    put("encrypted.key", sample_pem(&arena, "ENCRYPTED PRIVATE KEY", sample_key(&arena, 2)));
    put("odd.key", "-----BEGIN PRIVATE KEY-----\nMAA=\n-----END PRIVATE KEY-----\n");
    put("token", "\xef\xbb\xbf from-file\r\n");
    put("empty", "");
    assert_int_equal(truncate(put("huge", ""), KUBECONFIG_MAX_CREDENTIAL_BYTES + 1), 0);

    // As the kubelet keeps them, after openssl and an editor on Windows have changed them.
    auto_buf struct buf both = {0};
    buf_add_text(&both, "\xef\xbb\xbf-----BEGIN EC PARAMETERS-----\r\nBggqhkjOPQMBBw==\r\n"
                        "-----END EC PARAMETERS-----\r\nsubject=someone\r\n");
    for (const char *c = arena_printf(&arena, "%s%s", own, key_pem); c[1]; c++)
        *c == '\n' ? buf_add_text(&both, "\r\n") : buf_add_char(&both, *c);
    put("both.pem", both.data);
    return 0;
}

static int remove_files(void **state)
{
    const char **names;
    struct err err;
    assert_ok(dir_list(AT_FDCWD, directory, &arena, &names, &err), &err);
    for (; *names; names++)
        unlink(arena_printf(&arena, "%s/%s", directory, *names));
    arena_free(&arena);
    return rmdir(directory);
}

static void test_server_urls(void **state)
{
    static const char *const rows[][5] = {
        {"https://api.example", "api.example", "443", "api.example", ""},
        {"https://10.0.0.1:6443/", "10.0.0.1", "6443", "10.0.0.1:6443", ""},
        {"HTTPS://[fd00::1]:1/k8s/c-1/", "fd00::1", "1", "[fd00::1]:1", "/k8s/c-1"},
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        auto_kubeconfig struct kubeconfig config;
        load((struct settings){{arena_printf(&arena, "server: %s", rows[i][0])}}, &config);
        assert_string_equal(config.server, rows[i][0]);
        assert_string_equal(config.target.host, rows[i][1]);
        assert_string_equal(config.target.server_name, rows[i][1]);
        assert_string_equal(config.target.port, rows[i][2]);
        assert_string_equal(config.authority, rows[i][3]);
        assert_string_equal(config.path_prefix, rows[i][4]);
        assert_string_equal(config.ca_pem, ca_pem);
        assert_string_equal(config.authorization, "Bearer SECRET");
    }
}

static void test_inline_and_file_credentials(void **state)
{
    auto_kubeconfig struct kubeconfig inlined, files, token;
    const char *ca = sample_base64(&arena, ca_pem, strlen(ca_pem));
    const char *key = sample_base64(&arena, key_pem, strlen(key_pem));
    load((struct settings){{SERVER "\n    tls-server-name: other.example",
                            arena_printf(&arena, "certificate-authority-data: %s", ca)},
                           {CERTIFICATE, arena_printf(&arena, "client-key-data: %s", key)}},
         &inlined);
    assert_string_equal(inlined.ca_pem, ca_pem);
    assert_string_equal(inlined.target.server_name, "other.example");
    assert_true(credentials_client_certificate_count(inlined.target.credentials) &&
                !inlined.authorization);

    load((struct settings){.user = {"client-certificate: both.pem",
                                    arena_printf(&arena, "client-key: %s/both.pem", directory)}},
         &files);
    assert_int_equal(credentials_client_certificate_count(files.target.credentials), 1);

    load((struct settings){.user = {"token: SECRET\n    exec: null", "tokenFile: token"}}, &token);
    assert_string_equal(token.authorization, "Bearer from-file");
}

static void test_refusals_name_line_and_key(void **state)
{
    static const struct {
        struct settings given;
        const char *expected;
    } rows[] = {
        {{{"server: http://a"}}, "5: server: must start with https://"},
        {{{"server: https://u:SECRET@a"}}, "5: server: must be https://HOST"},
        {{{"server: https://:1"}}, "5: server: has no valid host"},
        {{{"server: https://[::1"}}, "5: server: has no valid host"},
        {{{"server: https://a:65536"}}, "5: server: the port"},
        {{{"server: https://fd00::1"}}, "5: server: the port"},
        {{{"server: [a]"}}, "5: server: must be a string"},
        {{{"sever: https://a"}}, "4: server: is missing"},
        {{{NULL, "# none"}}, "4: certificate-authority: is missing"},
        {{{NULL, "tls-server-name: a b"}}, "6: tls-server-name: must be a DNS name"},
        {{{NULL, "insecure-skip-tls-verify: true"}}, "6: insecure-skip-tls-verify: is not supp"},
        {{{NULL, "proxy-url: http://u:SECRET@p"}}, "6: proxy-url: is not supported"},
        {{{NULL, "certificate-authority: missing"}}, "6: certificate-authority: open /"},
        {{{NULL, "certificate-authority: ."}}, "6: certificate-authority: /"},
        {{{NULL, "certificate-authority: huge"}}, "6: certificate-authority: /"},
        {{{NULL, "certificate-authority: token"}}, "6: certificate-authority: holds no PEM"},
        {{{NULL, "certificate-authority: short.crt"}}, "6: certificate-authority: holds a PEM"},
        {{{NULL, "certificate-authority-data: SECRET!"}}, "6: certificate-authority-data: is not"},
        {{.user = {"exec: {command: SECRET}"}}, "10: exec: is not supported"},
        {{.user = {NULL, "auth-provider: {name: oidc}"}}, "11: auth-provider: is not supported"},
        {{.user = {NULL, "password: SECRET"}}, "11: password: is not supported"},
        {{.user = {NULL, "as: admin"}}, "11: as: is not supported"},
        {{.user = {"tokn: SECRET"}}, "9: user: has no credentials"},
        {{.user = {"token: \"SECRET\\r\\nx: y\""}}, "10: token: a token must be one word"},
        {{.user = {"tokenFile: empty"}}, "10: tokenFile: a token must be one word"},
        {{.user = {CERTIFICATE}}, "10: client-certificate: needs client-key"},
        {{.user = {"client-key: both.pem"}}, "10: client-key: needs client-certificate"},
        {{.user = {CERTIFICATE, "client-key: other.key"}}, "11: client-key: the key does not bel"},
        {{.user = {CERTIFICATE, "client-key: encrypted.key"}}, "11: client-key: the key is encr"},
        {{.user = {CERTIFICATE, "client-key: odd.key"}}, "11: client-key: the key is damaged"},
        {{.user = {CERTIFICATE, "client-key: -----BEGIN SECRET"}}, "11: client-key: must name a"},
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++)
        assert_refused(put_config(rows[i].given), rows[i].expected);

    static const char *const documents[][2] = {
        {"kind: Config\n", "1: current-context: is missing"},
        {"# a comment\ncurrent-context: x\n", "2: current-context: no entry of contexts is named"},
        {"current-context: x\ncontexts: x\n", "2: contexts: must be a list"},
        {"contexts:\n- name: x\n", "2: context: must be a mapping"},
        {"contexts:\n- name: x\n  context: {user: u}\n", "3: cluster: is missing from the context"},
        {"contexts:\n- name: x\n  context:\n    cluster: c\n", "4: cluster: no entry of clusters"},
    };
    for (size_t i = 0; i < ARRAY_LEN(documents); i++)
        assert_refused(put("config", documents[i][0]), documents[i][1]);
}

static void test_the_first_file_that_is_there_counts(void **state)
{
    const char *empty = put("empty", "");
    const char *paths[] = {arena_printf(&arena, "%s/missing", directory),
                           arena_printf(&arena, "%s/below", empty), empty, NULL, NULL};
    auto_kubeconfig struct kubeconfig config;
    struct err err;
    assert_int_equal(kubeconfig_load_first(paths, &config, &err), -ENOENT);
    assert_contains(err.msg, paths[0]);
    paths[3] = put_config((struct settings){0});
    assert_ok(kubeconfig_load_first(paths, &config, &err), &err);
    assert_string_equal(config.path, paths[3]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_server_urls),
        cmocka_unit_test(test_inline_and_file_credentials),
        cmocka_unit_test(test_refusals_name_line_and_key),
        cmocka_unit_test(test_the_first_file_that_is_there_counts),
    };
    return cmocka_run_group_tests(tests, make_files, remove_files);
}
