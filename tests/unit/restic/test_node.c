#include "unit.h"

#include <limits.h>
#include <sys/sysmacros.h>

#include "base/str.h"
#include "memory_target.h"
#include "restic/node.h"
#include "seeded.h"

#define ID "ab00000000000000000000000000000000000000000000000000000000000000"

static struct arena arena;
static struct spool text;

static int read_node(const char *json, struct tree_node *ret)
{
    struct span cursor = span_of(&text, json, strlen(json));
    return node_read(&cursor, &arena, ret);
}

static const char *written(const struct tree_node *node)
{
    auto_spool struct spool out = {0};
    struct err err;
    assert_ok(node_write(node, &out, &err), &err);
    return str_join(&arena, out.tail.data,
                    S_ISDIR(node->inode.mode) ? ",\"subtree\":\"" ID "\"}" : "}", NULL);
}

static struct tree_node round_trip(const struct tree_node *node)
{
    struct tree_node read;
    const char *json = written(node);
    assert_true(json_is_utf8(json, strlen(json)));
    assert_int_equal(read_node(json, &read), 0);
    return read;
}

static void any_bytes_survive_in_a_name_a_link_and_an_attribute(void **state)
{
    for (uint64_t seed = 1, round = 1; round < 1000; round++) {
        char name[NAME_MAX + 1] = {0}, value[20];
        seeded_fill(&seed, name, round % NAME_MAX + 1);
        seeded_fill(&seed, value, sizeof value);
        for (size_t i = 0; i <= round % NAME_MAX; i++)
            name[i] = (char)(name[i] && name[i] != '/' ? name[i] : '\\');
        if (round <= UCHAR_MAX && round != '/')
            memcpy(name, (char[]){(char)round, 'n', 0}, 3);
        struct attribute attribute = {NULL, str_join(&arena, "user.", name, NULL), value,
                                      round % sizeof value};
        const struct tree_node read =
            round_trip(&(struct tree_node){name, {.mode = S_IFLNK}, name, &attribute});
        assert_string_equal(read.name, name);
        assert_string_equal(read.link, name);
        assert_string_equal(read.attributes->name, attribute.name);
        assert_int_equal(read.attributes->length, attribute.length);
        assert_memory_equal(read.attributes->value, value, attribute.length);
    }
}

// The numbers are those of Go's fs.FileMode.
static void every_type_and_mode_has_its_bits(void **state)
{
    static const struct {
        mode_t mode;
        const char *type;
        int64_t go_mode;
    } cases[] = {
        {S_IFREG | 0644, "file", 420},          {S_IFREG | 04755, "file", 8389101},
        {S_IFREG | 02000, "file", 4194304},     {S_IFDIR | 01777, "dir", 2148532735},
        {S_IFLNK | 0777, "symlink", 134218239}, {S_IFBLK, "dev", 67108864},
        {S_IFCHR, "chardev", 69206016},         {S_IFIFO, "fifo", 33554432},
        {S_IFSOCK, "socket", 16777216},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        mode_t mode = cases[i].mode;
        static struct tree_node node = {.name = "a"};
        node.is_dense = S_ISREG(mode) && i % 2;
        node.inode.mode = mode;
        node.inode.uid = UINT32_MAX - 1;
        node.inode.gid = 7;
        node.inode.links = 2;
        node.inode.number = UINT64_MAX;
        node.inode.size = S_ISREG(mode) ? INT64_MAX : 0;
        node.inode.special_device = S_ISBLK(mode) || S_ISCHR(mode) ? makedev(4095, 1048575) : 0;
        node.inode.modified = (struct timespec){-1, 999999999};
        node.inode.accessed = (struct timespec){15032385535, 1};
        const struct json *json = json_parse_or_null(&arena, written(&node));
        assert_string_equal(json_get_string(json, "type"), cases[i].type);
        assert_int_equal(json_get_int(json, "mode", -1), cases[i].go_mode);

        const struct tree_node read = round_trip(&node);
        const struct inode *a = &read.inode, *b = &node.inode;
        assert_true(a->mode == mode && a->uid == b->uid && a->gid == b->gid && a->size == b->size);
        assert_true(a->links == 2 && a->number == b->number &&
                    a->special_device == b->special_device);
        assert_memory_equal(&a->modified, &b->modified, sizeof a->modified);
        assert_memory_equal(&a->accessed, &b->accessed, sizeof a->accessed);
        assert_true(read.is_dense == node.is_dense && read.has_subtree == S_ISDIR(mode));
    }
}

static void a_copy_of_a_file_gives_the_same_text(void **state)
{
    struct attribute a = {NULL, "user.a", "1", 1}, b = {&a, "user.b", "2", 1};
    struct tree_node node = {"a", {.mode = S_IFREG, .links = 1, .number = 5}, .attributes = &b};
    const char *first = written(&node);
    a.next = &b;
    b.next = NULL;
    node.attributes = &a;
    node.inode.number = node.inode.device = node.inode.changed_ns = 6;
    assert_string_equal(written(&node), first);
}

static void names_are_unquoted_as_in_go_and_stay_in_their_directory(void **state)
{
    static const char *const cases[][2] = {
        {"\\a\\b\\f\\n\\r\\t\\v\\\\\\\"", "\a\b\f\n\r\t\v\\\""},
        {"\\x41\\xFf0\\1010", "A\xff"
                              "0A0"},
        {"\\u0041\\u00ad\\u2028\\U000e0001", "A\xc2\xad\xe2\x80\xa8\xf3\xa0\x80\x81"},
        {"\xc3\xa9...", "\xc3\xa9..."},
        {""},
        {"."},
        {".."},
        {"\\x2e\\056"},
        {"a/b"},
        {"/"},
        {"a\\x2fb"},
        {"\\u002f"},
        {"a\\x00"},
        {"..\\000a"},
        {"a\\"},
        {"\\q"},
        {"\\x4"},
        {"\\18a"},
        {"\\400"},
        {"\\u123"},
        {"\\U00110000"},
    };
    struct tree_node node;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        assert_int_equal(
            read_node(json_text(&arena, json_build(&arena, "{name: %s}", cases[i][0])), &node), 0);
        if (!str_eq(node.name, cases[i][1]) || !node.name != !cases[i][1])
            fail_msg("%s gave %s", cases[i][0], str_or(node.name, "nothing"));
    }
    const char *const others[] = {"{}", "{\"name\":1}", "{\"name\":\"a\\u0000b\"}",
                                  arena_printf(&arena, "{\"name\":\"%0256d\"}", 0)};
    for (size_t i = 0; i < ARRAY_LEN(others); i++)
        assert_true(read_node(others[i], &node) == 0 && !node.name);
}

static void a_node_of_restic_gives_its_blobs_and_no_selinux_label(void **state)
{
    struct tree_node node;
    struct digest id;
    assert_int_equal(
        read_node("{\"name\":\"a\",\"type\":\"file\",\"mtime\":\"1970-01-01T01:00:01.5+01:00\","
                  "\"device_id\":3,\"content\":[\"" ID "\",\"" ID "0\"],\"extended_attributes\":"
                  "[{\"name\":\"security.selinux\",\"value\":\"YQ==\"},{\"name\":\"user.a\","
                  "\"value\":null}]}",
                  &node),
        0);
    assert_true(node.inode.accessed.tv_sec == 1 && node.inode.accessed.tv_nsec == 500000000);
    assert_int_equal(node.inode.device, 3);
    assert_true(str_eq(node.attributes->name, "user.a") && !node.attributes->length &&
                !node.attributes->next);
    assert_true(node_next_blob(&node.content, &id) == 1 && id.bytes[0] == 0xab);
    assert_int_equal(node_next_blob(&node.content, &id), -EBADMSG);

    assert_int_equal(read_node("{\"type\":\"irregular\",\"mode\":420,\"content\":null}", &node), 0);
    assert_int_equal(node.inode.mode, 0);
    assert_int_equal(node_next_blob(&node.content, &id), 0);
}

static void malformed_nodes_are_refused(void **state)
{
    static const char *const cases[] = {
        "null",
        "{\"type\":\"dir\"}",
        "{\"type\":\"dir\",\"subtree\":\"ab\"}",
        "{\"content\":\"ab\"}",
        "{\"extended_attributes\":[{}]}",
        "{\"extended_attributes\":[{\"name\":\"user.a\",\"value\":\"!\"}]}"};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        assert_int_equal(read_node(cases[i], &(struct tree_node){0}), -EBADMSG);
}

static void a_node_that_could_not_be_read_is_not_written(void **state)
{
    enum { MIB = 1 << 20 };
    struct attribute attribute = {NULL, "user.a", arena_alloc(&arena, 2 * MIB), MIB};
    const struct tree_node node = {"a", {.mode = S_IFREG}, .attributes = &attribute};
    assert_int_equal(round_trip(&node).attributes->length, MIB);
    attribute.length = 2 * MIB;
    spool_truncate(&text, 0);
    assert_int_equal(node_write(&node, &text, &(struct err){0}), -E2BIG);
    assert_int_equal(spool_size(&text), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_bytes_survive_in_a_name_a_link_and_an_attribute),
        cmocka_unit_test(every_type_and_mode_has_its_bits),
        cmocka_unit_test(a_copy_of_a_file_gives_the_same_text),
        cmocka_unit_test(names_are_unquoted_as_in_go_and_stay_in_their_directory),
        cmocka_unit_test(a_node_of_restic_gives_its_blobs_and_no_selinux_label),
        cmocka_unit_test(malformed_nodes_are_refused),
        cmocka_unit_test(a_node_that_could_not_be_read_is_not_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
