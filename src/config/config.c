#include "config/config.h"

#include <sys/param.h>
#include <unistd.h>
#include <uv.h>

#include "base/file.h"
#include "base/str.h"
#include "codec/quantity.h"
#include "codec/times.h"
#include "codec/yaml.h"
#include "config/backup.h"

static const char *const default_manifest_dirs[] = {"/usr/lib/orlop/manifests.d",
                                                    "/etc/orlop/manifests.d", NULL};

enum { LONGEST_POOL_NAME = 40, SMALLEST_POOL_FILE = 300 << 20 };

static const struct config defaults = {
    .bundles.manifest_dirs = default_manifest_dirs,
    .state_dir = CONFIG_DEFAULT_STATE_DIR,
    .socket = CONFIG_DEFAULT_SOCKET,
    .log_level = LOG_LEVEL_INFO,
    .apply = true,
    .hostpath = true,
    .snapshot_controller = CONFIG_AUTO,
    .keep_deleted_ms = INT64_C(24) * 60 * 60 * 1000,
    // The kubelet starts to delete container images at 15% free space, and goes on until 20% is
    // free. An offline node cannot pull them again.
    .reserve = {.bytes = -1, .percent = 20},
};

typedef int read_fn(struct arena *arena, const struct json *value, void *field, struct err *err);

// NULL unless the value is a scalar without NULs.
static const char *scalar_text(const struct json *value)
{
    return value->text && strlen(value->text) == value->length ? value->text : NULL;
}

static int expected(const char *what, const struct json *value, struct err *err)
{
    if (scalar_text(value))
        return err_set(err, -EINVAL, "expected %s, not \"%.80s\"", what, value->text);
    return err_set(err, -EINVAL, "expected %s, not %s", what,
                   value->type == JSON_ARRAY    ? "a list"
                   : value->type == JSON_OBJECT ? "a mapping"
                   : value->type == JSON_NULL   ? "nothing"
                                                : "text with a NUL in it");
}

static int read_path(struct arena *arena, const struct json *value, void *field, struct err *err)
{
    if (!str_after(scalar_text(value), "/"))
        return expected("an absolute path", value, err);
    size_t length = value->length;
    while (length > 1 && value->text[length - 1] == '/')
        length--;
    *(const char **)field = arena_strndup(arena, value->text, length);
    return 0;
}

static int read_node_name(struct arena *arena, const struct json *value, void *field,
                          struct err *err)
{
    // A name such as 007 or "no" would reach here as YAML has rewritten it.
    if (value->type == JSON_NUMBER || value->type == JSON_BOOL)
        return err_set(err, -EINVAL, "YAML does not read this name as text; put it in quotes");
    const char *text = scalar_text(value);
    if (str_empty(text) || value->length > CONFIG_LONGEST_NODE_NAME ||
        text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789.-")])
        return expected("a Node's name, of lower-case letters, digits, '-' and '.'", value, err);
    *(const char **)field = arena_strdup(arena, text);
    return 0;
}

static int read_bool(struct arena *arena, const struct json *value, void *field, struct err *err)
{
    (void)arena;
    const char *text = scalar_text(value);
    if (!str_eq(text, "true") && !str_eq(text, "false"))
        return expected("true or false", value, err);
    *(bool *)field = str_eq(text, "true");
    return 0;
}

// Returns the index of the word.
static int read_choice(const struct json *value, const char *const *words, struct err *err)
{
    auto_buf struct buf choices = {0};
    for (int i = 0; words[i]; i++) {
        if (str_eq(scalar_text(value), words[i]))
            return i;
        buf_printf(&choices, "%s%s", i == 0 ? "" : words[i + 1] ? ", " : " or ", words[i]);
    }
    expected(buf_text(&choices), value, err);
    const char *nearest = str_nearest(scalar_text(value), words);
    return nearest ? err_set(err, -EINVAL, "%s (did you mean \"%s\"?)", err->msg, nearest)
                   : err_code(err);
}

static int read_mode(struct arena *arena, const struct json *value, void *field, struct err *err)
{
    (void)arena;
    static const char *const words[] = {
        [CONFIG_AUTO] = "auto", [CONFIG_ON] = "on", [CONFIG_OFF] = "off", NULL};
    // Unquoted, on and off are YAML's booleans.
    int mode = value->type != JSON_BOOL   ? read_choice(value, words, err)
               : json_get_bool(value, "") ? CONFIG_ON
                                          : CONFIG_OFF;
    if (mode < 0)
        return mode;
    *(enum config_mode *)field = mode;
    return 0;
}

static int read_log_level(struct arena *arena, const struct json *value, void *field,
                          struct err *err)
{
    (void)arena;
    static const char *const words[] = {"error", "warn", "info", "debug", NULL};
    static const enum log_level levels[] = {LOG_LEVEL_ERROR, LOG_LEVEL_WARN, LOG_LEVEL_INFO,
                                            LOG_LEVEL_DEBUG};
    int index = read_choice(value, words, err);
    if (index < 0)
        return index;
    *(enum log_level *)field = levels[index];
    return 0;
}

static int read_size_or_percent(struct arena *arena, const struct json *value, void *field,
                                struct err *err)
{
    (void)arena;
    const char *text = str_or(scalar_text(value), "");
    size_t digits = strspn(text, "0123456789");
    struct config_share size = {.bytes = -1};
    if (digits >= 1 && digits <= 2 && str_eq(text + digits, "%"))
        size.percent = (int)strtol(text, NULL, 10);
    else if (!quantity_parse(text, &size.bytes))
        return expected("a size such as 5Gi, or a whole percentage from 0% to 99%", value, err);
    // "20", "0.2" and "500m" are valid quantities, but nobody means a few bytes.
    if (size.bytes > 0 && size.bytes < 1000)
        return err_set(err, -EINVAL, "\"%.80s\" means %s; give a unit, as in 20%%, 500Mi or 20Gi",
                       text, quantity_human(size.bytes).text);
    *(struct config_share *)field = size;
    return 0;
}

// The error does not quote the value, since a proxy's address may hold a password.
static int read_word(struct arena *arena, const struct json *value, void *field, struct err *err)
{
    if (!json_string(value) || str_empty(scalar_text(value)) || strpbrk(value->text, " \t\r\n"))
        return err_set(err, -EINVAL, "expected text without spaces");
    *(const char **)field = arena_strdup(arena, value->text);
    return 0;
}

static int read_mirror(struct arena *arena, const struct json *value, void *field, struct err *err)
{
    if (value->text && strstr(value->text, "://"))
        return err_set(err, -EINVAL, "expected HOST[:PORT][/PATH], without a scheme");
    return read_word(arena, value, field, err);
}

static int read_list(struct arena *arena, const struct json *value, read_fn *read_element,
                     void *field, struct err *err)
{
    if (value->type != JSON_ARRAY)
        return expected("a list", value, err);
    const char **vector = arena_alloc(arena, (value->length + 1) * sizeof *vector);
    *(const char ***)field = vector;
    JSON_FOREACH (element, value)
        if (read_element(arena, element, vector++, err) < 0)
            return err_code(err);
    return 0;
}

static int read_words(struct arena *arena, const struct json *value, void *field, struct err *err)
{
    return read_list(arena, value, read_word, field, err);
}

static int read_paths(struct arena *arena, const struct json *value, void *field, struct err *err)
{
    return read_list(arena, value, read_path, field, err);
}

static int read_images(struct arena *arena, const struct json *value, void *field, struct err *err)
{
    struct json **images = field;
    if (value->type != JSON_OBJECT)
        return expected("a mapping from name to reference", value, err);
    *images = *images ? *images : json_new(arena, JSON_OBJECT);
    JSON_FOREACH (image, value) {
        const char *reference;
        if (read_word(arena, image, &reference, err) < 0)
            return err_wrap(err, "%.80s", image->key);
        json_set(*images, arena_strdup(arena, image->key), json_build(arena, "%s", reference));
    }
    return 0;
}

static int read_values(struct arena *arena, const struct json *value, void *field, struct err *err)
{
    struct json **sources = field;
    if (value->type != JSON_OBJECT)
        return expected("a mapping from bundle to its values", value, err);
    JSON_FOREACH (bundle, value)
        if (bundle->type != JSON_OBJECT && bundle->type != JSON_NULL)
            return err_set(err, -EINVAL, "%.80s: expected a mapping from name to value",
                           bundle->key);
    *sources = *sources ? *sources : json_new(arena, JSON_ARRAY);
    json_append(*sources, json_copy(arena, value));
    return 0;
}

// Each key overrides that of an earlier file.
static int read_backup(struct arena *arena, const struct json *value, void *field, struct err *err)
{
    struct json **mapping = field;
    if (value->type != JSON_OBJECT)
        return err_set(err, -EINVAL, "expected a mapping with `repository` and `passwordFile`");
    if (backup_settings_read(arena, value, &(struct backup_settings){0}, err) < 0)
        return err_code(err);
    *mapping = *mapping ? *mapping : json_new(arena, JSON_OBJECT);
    JSON_FOREACH (member, value)
        if (member->type != JSON_NULL)
            json_set(*mapping, arena_strdup(arena, member->key), json_copy(arena, member));
    return 0;
}

const char *config_check_pool_name(const char *text)
{
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-");
    if (length == 0 || length > LONGEST_POOL_NAME || text[length] || *text == '-' ||
        text[length - 1] == '-')
        return "a pool's name has up to 40 lower-case letters, digits and inner '-'";
    if (str_eq(text, CONFIG_DEFAULT_POOL))
        return "that pool is set by the keys stateDir and reserve; choose another name";
    if (str_eq(text, "image") || str_ends_with(text, "-image"))
        return "its class would have the name of another pool's; choose another name";
    return NULL;
}

static int read_pool_size(const struct json *value, int64_t *bytes, struct err *err)
{
    if (!quantity_parse(str_or(scalar_text(value), ""), bytes) || *bytes < SMALLEST_POOL_FILE)
        return expected("a size of at least 300Mi, such as 40Gi", value, err);
    return 0;
}

static int read_pool_member(struct arena *arena, const struct json *member,
                            struct config_pool *pool, struct err *err)
{
    static const char *const names[] = {"path", "reserve", "size", NULL};
    enum { PATH, RESERVE, SIZE };
    const struct json key = {
        .type = JSON_STRING, .text = member->key, .length = strlen(member->key)};
    int which = read_choice(&key, names, err);
    if (which < 0 || member->type == JSON_NULL)
        return MIN(which, 0);
    pool->has_reserve |= which == RESERVE;
    int r = which == PATH      ? read_path(arena, member, &pool->path, err)
            : which == RESERVE ? read_size_or_percent(arena, member, &pool->reserve, err)
                               : read_pool_size(member, &pool->file_bytes, err);
    return r < 0 ? err_wrap(err, "%s", member->key) : 0;
}

static int refuse_repeated_keys(const struct json *mapping, struct err *err)
{
    JSON_FOREACH (member, mapping)
        if (json_member(mapping, member->key) != member)
            return err_set(err, -EINVAL, "%.80s is there twice; keep one of the two", member->key);
    return 0;
}

static int read_pool(struct arena *arena, const struct json *value, struct config_pool *pool,
                     struct err *err)
{
    const char *mistake = config_check_pool_name(value->key);
    if (mistake)
        return err_set(err, -EINVAL, "%s", mistake);
    if (value->type != JSON_OBJECT && value->type != JSON_NULL)
        return expected("a mapping such as {path: /mnt/disk/orlop}", value, err);
    *pool = (struct config_pool){.name = arena_strdup(arena, value->key)};
    JSON_FOREACH (member, value)
        if (read_pool_member(arena, member, pool, err) < 0)
            return err_code(err);
    if (!pool->path)
        return err_set(err, -EINVAL, "it has no path; name the pool's directory");
    return refuse_repeated_keys(value, err);
}

static size_t index_of_pool(const struct config_pools *pools, const char *name)
{
    size_t index = 0;
    while (index < pools->count && !str_eq(pools->each[index].name, name))
        index++;
    return index;
}

// Each pool replaces the one of its name in an earlier file.
static int read_pools(struct arena *arena, const struct json *value, void *field, struct err *err)
{
    struct config_pools *pools = field;
    if (value->type != JSON_OBJECT)
        return expected("a mapping from each pool's name to its settings", value, err);
    if (!pools->each)
        pools->each = arena_alloc(arena, CONFIG_MOST_POOLS * sizeof *pools->each);
    JSON_FOREACH (member, value) {
        struct config_pool pool;
        size_t index = index_of_pool(pools, member->key);
        if (index == CONFIG_MOST_POOLS)
            return err_set(err, -EINVAL, "a node has at most %d pools; remove some",
                           CONFIG_MOST_POOLS);
        if (read_pool(arena, member, &pool, err) < 0)
            return err_wrap(err, "%.80s (line %u)", member->key, member->line);
        pools->each[index] = pool;
        pools->count += index == pools->count;
    }
    return refuse_repeated_keys(value, err);
}

bool config_parse_address(const char *text, struct sockaddr_storage *ret)
{
    const char *colon = text ? strrchr(text, ':') : NULL;
    if (!colon || strlen(colon) > strlen(":65535") || colon[1 + strspn(colon + 1, "0123456789")])
        return false;
    int port = (int)strtol(colon + 1, NULL, 10), length = (int)(colon - text);
    if (port < 1 || port > UINT16_MAX)
        return false;
    bool is_v6 = length > 2 && text[0] == '[' && colon[-1] == ']';
    auto_free char *host = xprintf("%.*s", length - 2 * is_v6, text + is_v6);
    return (is_v6 ? uv_ip6_addr(host, port, (struct sockaddr_in6 *)ret)
                  : uv_ip4_addr(host, port, (struct sockaddr_in *)ret)) == 0;
}

static int read_duration(struct arena *arena, const struct json *value, void *field,
                         struct err *err)
{
    (void)arena;
    return duration_parse(scalar_text(value), field)
               ? 0
               : expected("a duration such as 24h or 7d, or 0", value, err);
}

static int read_address(struct arena *arena, const struct json *value, void *field, struct err *err)
{
    struct sockaddr_storage address;
    if (!config_parse_address(scalar_text(value), &address))
        return expected("an IP address and a port, such as 127.0.0.1:9817 or \"[::1]:9817\"", value,
                        err);
    *(const char **)field = arena_strdup(arena, value->text);
    return 0;
}

static const struct key {
    const char *name;
    size_t offset;
    read_fn *read;
} keys[] = {
    {"kubeconfig", offsetof(struct config, kubeconfig), read_path},
    {"nodeName", offsetof(struct config, node_name), read_node_name},
    {"stateDir", offsetof(struct config, state_dir), read_path},
    {"kubeletDir", offsetof(struct config, kubelet_dir), read_path},
    {"socket", offsetof(struct config, socket), read_path},
    {"logLevel", offsetof(struct config, log_level), read_log_level},
    {"apply", offsetof(struct config, apply), read_bool},
    {"hostpath", offsetof(struct config, hostpath), read_bool},
    {"snapshotController", offsetof(struct config, snapshot_controller), read_mode},
    {"reserve", offsetof(struct config, reserve), read_size_or_percent},
    {"pools", offsetof(struct config, pools), read_pools},
    {"defaultPool", offsetof(struct config, default_pool), read_word},
    {"overcommit", offsetof(struct config, overcommit), read_bool},
    {"keepDeleted", offsetof(struct config, keep_deleted_ms), read_duration},
    {"sharedResource", offsetof(struct config, shared_resource), read_mode},
    {"autoAdopt", offsetof(struct config, auto_adopt), read_bool},
    {"metricsAddress", offsetof(struct config, metrics_address), read_address},
    {"backup", offsetof(struct config, backup), read_backup},
    {"platform", offsetof(struct config, bundles.platform), read_word},
    {"bundles", offsetof(struct config, bundles.names), read_words},
    {"manifestDirs", offsetof(struct config, bundles.manifest_dirs), read_paths},
    {"values", offsetof(struct config, bundles.values), read_values},
    {"images", offsetof(struct config, bundles.images), read_images},
    {"imageReferences", offsetof(struct config, bundles.image_references), read_path},
    {"registryMirror", offsetof(struct config, bundles.registry_mirror), read_mirror},
    {"httpProxy", offsetof(struct config, bundles.http_proxy), read_word},
    {"httpsProxy", offsetof(struct config, bundles.https_proxy), read_word},
    {"noProxy", offsetof(struct config, bundles.no_proxy), read_word},
    {"caBundle", offsetof(struct config, bundles.ca_bundle), read_path},
};

static const struct key *find_key(const char *name, struct err *err)
{
    const char *names[ARRAY_LEN(keys) + 1] = {0};
    auto_buf struct buf all = {0};
    for (size_t i = 0; i < ARRAY_LEN(keys); i++) {
        if (str_eq(keys[i].name, name))
            return &keys[i];
        names[i] = keys[i].name;
        buf_printf(&all, "%s%s", i ? ", " : "", keys[i].name);
    }
    const char *nearest = str_nearest(name, names);
    if (nearest)
        err_format(err, -EINVAL, "unknown key (did you mean \"%s\"?)", nearest);
    else
        err_format(err, -EINVAL, "unknown key; the keys are %s", buf_text(&all));
    return NULL;
}

static int read_member(struct arena *arena, const struct json *document, const struct json *member,
                       struct config *config, struct err *err)
{
    const struct key *key = find_key(member->key, err);
    if (!key)
        return err_code(err);
    const struct json *first = json_member(document, member->key);
    if (first != member)
        return err_set(err, -EINVAL, "already set on line %u; keep one of the two", first->line);
    if (member->type == JSON_NULL)
        return 0;
    return key->read(arena, member, (char *)config + key->offset, err);
}

static void keep_first(struct err *first, const struct err *err)
{
    if (first->code == 0)
        *first = *err;
}

// For a file that is not valid YAML: reads each top-level line by itself, so that commands still
// find a setting such as `socket`.
static void salvage_lines(struct arena *arena, const char *path, struct config *config)
{
    enum { MOST_BYTES = 64 * 1024 };
    auto_buf struct buf text = {0};
    struct err ignored;
    if (file_read(AT_FDCWD, path, MOST_BYTES, &text, &ignored) < 0)
        return;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        auto_arena struct arena scratch = {0};
        struct json *documents;
        if (*line >= 'a' && *line <= 'z' &&
            yaml_read(&scratch, path, line, strlen(line), &documents, &ignored) == 0 &&
            json_is(documents->first, JSON_OBJECT))
            JSON_FOREACH (member, documents->first)
                read_member(arena, documents->first, member, config, &ignored);
    }
}

// Goes on after a mistake. Returns -ENOENT, which is not counted as one, if the file is missing.
static int read_file(struct arena *arena, const char *path, struct config *config,
                     struct err *mistake, struct err *err)
{
    auto_arena struct arena scratch = {0};
    struct json *document = NULL;
    int r = yaml_read_mapping_file(&scratch, path, &document, err);
    if (r == -ENOENT)
        return r;
    if (r < 0)
        keep_first(mistake, err);
    if (r == -EINVAL)
        salvage_lines(arena, path, config);
    JSON_FOREACH (member, document)
        if (read_member(arena, document, member, config, err) < 0) {
            err_prefix(err, "%s:%u: %.80s", path, member->line, member->key);
            keep_first(mistake, err);
        }
    const struct json *default_pool = json_member(document, "defaultPool");
    if (default_pool)
        config->default_pool_place = arena_printf(arena, "%s:%u", path, default_pool->line);
    JSON_FOREACH (source, config->bundles.values)
        if (!source->key)
            source->key = arena_strdup(arena, path);
    return 0;
}

static size_t yaml_extension_length(const char *name)
{
    return str_ends_with(name, ".yaml") ? 5 : str_ends_with(name, ".yml") ? 4 : 0;
}

int config_drop_ins(struct arena *arena, const char *directory, const char ***ret_paths,
                    struct err *err)
{
    const char **names = NULL;
    int r = dir_list(AT_FDCWD, directory, arena, &names, err);
    if (r < 0 && r != -ENOENT)
        return r;
    const char **paths = arena_alloc(arena, (strv_length(names) + 1) * sizeof *paths);
    *ret_paths = paths;
    // Editors leave lock and swap files whose names start with a dot.
    for (; names && *names; names++)
        if (**names != '.' && yaml_extension_length(*names))
            *paths++ = arena_printf(arena, "%s/%s", directory, *names);
    return 0;
}

static int check_default_pool(struct config *config, struct err *err)
{
    if (str_eq(config->default_pool, CONFIG_DEFAULT_POOL))
        config->default_pool = NULL;
    if (!config->default_pool ||
        index_of_pool(&config->pools, config->default_pool) < config->pools.count)
        return 0;
    return err_set(err, -EINVAL,
                   "%s: defaultPool: there is no pool \"%.80s\"; name one of `pools`, or default",
                   config->default_pool_place, config->default_pool);
}

int config_load_leniently(struct arena *arena, const char *path, struct config *ret,
                          struct err *mistake)
{
    *ret = defaults;
    ret->file = path;
    mistake->code = 0;
    struct err err;
    const char *file = path ? path : CONFIG_DEFAULT_FILE, **drop_ins = NULL;
    if (read_file(arena, file, ret, mistake, &err) < 0 && path) {
        *mistake = err;
        return err_code(mistake);
    }
    int stem = (int)(strlen(file) - yaml_extension_length(file));
    if (config_drop_ins(arena, arena_printf(arena, "%.*s.d", stem, file), &drop_ins, &err) < 0)
        keep_first(mistake, &err);
    for (; drop_ins && *drop_ins; drop_ins++)
        if (read_file(arena, *drop_ins, ret, mistake, &err) < 0)
            keep_first(mistake, &err);
    if (check_default_pool(ret, &err) < 0)
        keep_first(mistake, &err);
    return 0;
}

int config_load(struct arena *arena, const char *path, struct config *ret, struct err *err)
{
    config_load_leniently(arena, path, ret, err);
    return err->code;
}

int config_override(struct arena *arena, struct config *config, const char *key_name,
                    const char *flag, const char *text, struct err *err)
{
    const struct key *key = find_key(key_name, err);
    if (!key)
        return err_wrap(err, "--%s", flag);
    if (key->read == read_path && *text != '/') {
        auto_free char *here = getcwd(NULL, 0);
        if (!here)
            return err_sys(err, "--%s: find the working directory", flag);
        text = arena_printf(arena, "%s/%s", str_eq(here, "/") ? "" : here, text);
    }
    const struct json value = {.type = JSON_STRING, .text = text, .length = strlen(text)};
    if (key->read(arena, &value, (char *)config + key->offset, err) < 0)
        return err_wrap(err, "--%s", flag);
    return 0;
}
