// What is accepted has an authority and credentials, and nothing in it can break out of a header.
// No error quotes what the file of a token or of a key holds.
#include "codec/yaml.h"
#include "fuzz.h"
#include "kube/client/kubeconfig.h"
#include "sample_pki.h"

#define SECRET "only-the-file-holds-this"

const char *const fuzz_words[] = {"current-context: ",
                                  "tls-server-name: ",
                                  "proxy-url: ",
                                  "exec: ",
                                  "insecure-skip-tls-verify: true",
                                  "disable-compression: true",
                                  "token: ",
                                  "tokenFile: ",
                                  "-data",
                                  "client-key: ",
                                  "client-certificate: ",
                                  "https://",
                                  "[::1]",
                                  ":65536",
                                  "\\r\\n",
                                  "\\0",
                                  "@",
                                  "ca.pem",
                                  "key.pem",
                                  "null",
                                  NULL};

static const char *key_base64;

static const char *with_entries(struct arena *arena, const char *cluster, const char *user)
{
    return arena_printf(arena,
                        "contexts: [{name: x, context: {cluster: c, user: u}}]\n"
                        "clusters: [{name: c, cluster: {%s}}]\n"
                        "users: [{name: u, user: {%s}}]\n",
                        cluster, user);
}

static void add_seed(struct arena *arena, const char *cluster, const char *user)
{
    const char *text = with_entries(arena, cluster, user);
    fuzz_add_seed(text, strlen(text));
}

// Few mutations leave a whole file valid, so "SERVER|TOKEN" stands for one with those values.
static const char *expand(struct arena *arena, char *values)
{
    const char *server = json_text(arena, json_build(arena, "%s", strsep(&values, "|")));
    const char *token = json_text(arena, json_build(arena, "%s", str_or(values, "abc")));
    return with_entries(arena,
                        arena_printf(arena, "certificate-authority: ca.pem, server: %s", server),
                        arena_printf(arena, "token: %s", token));
}

void fuzz_seeds(struct arena *arena)
{
    const char *certificate =
        sample_pem(arena, "CERTIFICATE", sample_certificate(arena, 1, NULL, 0));
    const char *key = sample_pem(arena, "EC PRIVATE KEY", sample_key(arena, 1));
    key_base64 = strndup(strchr(key, '\n') + 1, 40);
    fuzz_write_file(fuzz_path(arena, "ca.pem"), certificate, strlen(certificate));
    fuzz_write_file(fuzz_path(arena, "key.pem"), key, strlen(key));
    fuzz_write_file(fuzz_path(arena, "token"), SECRET "\n", strlen(SECRET "\n"));

    const char *cluster = "server: \"https://host:6443/a/\", certificate-authority: ca.pem";
    add_seed(arena, cluster, "token: \"abc\"");
    FUZZ_SEED("https://host.example:6443/prefix| a.b-c\n");
    FUZZ_SEED("https://[fe80::1]:1");
    add_seed(arena, cluster, "tokenFile: token");
    add_seed(arena, cluster, "client-certificate: ca.pem, client-key: key.pem");
    add_seed(arena,
             arena_printf(arena, "server: 'https://[::1]', certificate-authority-data: %s",
                          sample_base64(arena, certificate, strlen(certificate))),
             "token: abc");
}

// Such an input is left out, so that the fuzzer reads no file of this machine.
static bool names_foreign_file(const struct json *value)
{
    static const char *const keys[] = {"certificate-authority", "client-certificate", "client-key",
                                       "tokenFile", NULL};
    if (value->key && strv_contains(keys, value->key) && value->text &&
        (strchr(value->text, '/') || str_eq(value->text, "..")))
        return true;
    JSON_FOREACH (child, value)
        if (names_foreign_file(child))
            return true;
    return false;
}

static bool is_one_word(const char *text)
{
    while (*text > ' ' && *text <= '~')
        text++;
    return !*text;
}

bool fuzz_one(struct arena *arena, const char *bytes, size_t size)
{
    if (!memmem(bytes, size, "contexts:", strlen("contexts:"))) {
        bytes = expand(arena, arena_strndup(arena, bytes, size));
        size = strlen(bytes);
    }
    struct json *documents;
    struct err err = {0};
    if (yaml_read(arena, "input", bytes, size, &documents, &err) < 0 ||
        names_foreign_file(documents))
        return false;
    const char *path = fuzz_path(arena, "kubeconfig");
    fuzz_write_file(path, bytes, size);

    auto_kubeconfig struct kubeconfig config = {0};
    int r = kubeconfig_load(path, &config, &err);
    if (r < 0) {
        CHECK(fuzz_is_explained(r, &err) && str_after(err.msg, path));
        // The fuzzer learns these texts from the comparisons, and may put them in a name.
        const char *input = json_text(arena, documents);
        CHECK(!strstr(err.msg, SECRET) || strstr(input, SECRET));
        CHECK(!strstr(err.msg, key_base64) || strstr(input, key_base64));
        return false;
    }
    CHECK(credentials_authority_count(config.target.credentials) > 0);
    CHECK(config.authorization || credentials_client_certificate_count(config.target.credentials));
    CHECK(!config.authorization || is_one_word(str_after(config.authorization, "Bearer ")));
    CHECK(is_one_word(config.authority) && !strpbrk(config.authority, "/@"));
    CHECK(is_one_word(config.path_prefix) && !strpbrk(config.path_prefix, "?#"));
    CHECK(*config.target.host && strstr(config.authority, config.target.host));
    CHECK(*config.target.server_name && is_one_word(config.target.server_name));
    CHECK(atoi(config.target.port) >= 1 && atoi(config.target.port) <= 65535);
    return true;
}
