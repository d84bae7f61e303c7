// Each line is a tree blob, and the last is the root. Extracting it changes nothing outside the
// target, needs no blob that marking has left out, and leaves what can be removed.
#include "memory_target.h"
#include "restic/chunks.h"
#include "restic/extract.h"
#include "restic/mark.h"
#include "restic/tree_reader.h"
#include "surroundings.h"
#include "tree/remove.h"

#define LACKS_BLOB "no index of"

enum { MOST_BYTES = 128 * 1024 };
// What "@0" and so on stand for: three data blobs, of which the repository lacks one, and the
// lines.
enum { DATA, ZEROS, HOLE, FIRST_TREE, MOST_IDS = FIRST_TREE + 4 };

const char *const fuzz_words[] = {"../",
                                  "../outside",
                                  "outside/file",
                                  "/proc/self/cwd/outside",
                                  "link",
                                  "\\\\x2f",
                                  "\\\\056",
                                  "\\\\u002e",
                                  "\\u0000",
                                  "dir",
                                  "file",
                                  "symlink",
                                  "fifo",
                                  "socket",
                                  "chardev",
                                  "\"@0\",",
                                  "@2",
                                  "@3",
                                  "@4",
                                  "\"subtree\":\"@3\",",
                                  "\"content\":[\"@1\"],",
                                  "\"links\":2,\"inode\":1,",
                                  "\"dense\":true,",
                                  "\"linktarget_raw\":\"Li4=\",",
                                  "\"name_raw\":",
                                  "system.posix_acl_default",
                                  "18446744073709551615",
                                  "9223372036854775807",
                                  NULL};

static struct sha256_hex hole_id;

void fuzz_seeds(struct arena *arena)
{
    if (!make_surroundings(arena))
        return;
    const struct digest hole = sha256_of(arena_alloc(arena, CHUNK_BYTES), CHUNK_BYTES);
    hole_id = digest_hex(&hole);
    fuzz_add_json_seed(
        "{'nodes':[{'name':'file','type':'file','mode':420,'size':4,'content':['@0']}]}\n"
        "{'nodes':[{'name':'link','type':'symlink','linktarget':'../outside','uid':7,'mode':511},"
        "{'name':'linl','type':'dir','mode':2148532735,'subtree':'@3','content':null}]}");
    fuzz_add_json_seed("{'nodes':[{'name':'link','type':'symlink','linktarget':'" PARENT
                       "outside/file','links':2,'inode':1},"
                       "{'name':'hard','type':'file','links':2,'inode':1,'content':['@0']},{'name':"
                       "'linl','type':'file','content':['@0']}]}");
    fuzz_add_json_seed("{'nodes':[{'name':'\\\\x41\\\\u00e9','type':'file','size':524296,'content':"
                       "['@1','@2','@0'],"
                       "'mtime':'2026-01-02T03:04:05.6+01:00','extended_attributes':[{'name':'user."
                       "a','value':'YQ=='}]},"
                       "{'name':'pipe','type':'fifo','gid':9}]}");
    fuzz_add_json_seed("{'nodes':[]}\n{'nodes':[{'name':'a','type':'dir','subtree':'@3'},{'name':'"
                       "b','type':'file','dense':true,'content':['@1']}]}\n"
                       "{'nodes':[{'name':'.a','type':'dir','subtree':'@4'},{'name':'b.','type':'"
                       "dir','subtree':'@4'}]}");
}

static bool is_harmless(struct repository *repository, const struct digest *tree, int *steps_up)
{
    auto_tree_reader struct tree_reader reader = {repository};
    struct err err;
    bool is_readable = tree_reader_enter(&reader, tree, &err) == 0;
    while (is_readable && tree_reader_next(&reader, &err) > 0)
        if (!entry_is_harmless(reader.node.name, reader.node.link, &reader.node.inode, steps_up))
            return false;
    return true;
}

// As a prune would.
static void lose_unused_blobs(struct repository *repository)
{
    struct blob_copy copy;
    for (uint64_t cursor = 0; disk_table_next(&repository->index.blobs, &cursor, &copy);) {
        copy.length = copy.flags & BLOB_IS_USED ? copy.length : 0;
        disk_table_put(&repository->index.blobs, &copy);
    }
}

static int extract(struct repository *repository, const struct tree_node *root, struct err *err)
{
    auto_buf struct buf before = {0}, after = {0};
    struct extraction extraction = {repository, MOST_BYTES};
    CHECK(mkdirat(parent_fd, "target", 0700) == 0);
    auto_close int fd = dir_open(parent_fd, "target", err);
    describe_surroundings(true, &before);
    CHECK(fchdir(parent_fd) == 0);
    int r = extract_directory(&extraction, root, fd, err);
    CHECK(fchdir(home_fd) == 0);
    describe_surroundings(false, &after);
    CHECK(str_eq(before.data, after.data));
    CHECK(extraction.taken.bytes <= MOST_BYTES);
    CHECK(tree_remove(parent_fd, "target", NULL, &(struct err){0}) == 0);
    return r;
}

bool fuzz_one(struct arena *arena, const char *bytes, size_t size)
{
    CHECK(geteuid() == 0);
    // An error quotes names, and must not seem to say this because of one.
    if (memmem(bytes, size, LACKS_BLOB, strlen(LACKS_BLOB)))
        return false;
    auto_repository struct repository repository = memory_repository();
    auto_buf struct buf line = {0};
    struct err err = {0};
    struct tree_node root = {.inode.mode = S_IFDIR | 0700};
    const char *ids[MOST_IDS + 1] = {[HOLE] = hole_id.text};
    int steps_up = 0;
    CHECK(index_load(&repository, false, &err) == 0);
    for (int i = DATA; i <= ZEROS; i++) {
        const struct digest id =
            memory_put_blob(&repository, BLOB_DATA, i == DATA ? "data" : "\0\0\0", 4);
        ids[i] = arena_strdup(arena, digest_hex(&id).text);
    }
    for (int i = FIRST_TREE; i < MOST_IDS && fuzz_take_part(&bytes, &size, '\n', ids, &line); i++) {
        root.subtree = memory_put_blob(&repository, BLOB_TREE, line.data, line.length);
        ids[i] = arena_strdup(arena, digest_hex(&root.subtree).text);
        if (!is_harmless(&repository, &root.subtree, &steps_up))
            return false;
    }

    int marked = mark_tree(&repository, &root.subtree, &err);
    CHECK(marked == 0 || fuzz_is_explained(marked, &err));
    CHECK(mark_tree(&repository, &root.subtree, &err) == marked);
    if (marked == 0)
        lose_unused_blobs(&repository);
    err = (struct err){0};
    int r = extract_directory(&(struct extraction){&repository, MOST_BYTES}, &root, -1, &err);
    CHECK(r == 0 || fuzz_is_explained(r, &err));
    err = (struct err){0};
    r = extract(&repository, &root, &err);
    CHECK(r == 0 || fuzz_is_explained(r, &err));
    CHECK(marked < 0 || (!repository.index.has_damaged_packs && !strstr(err.msg, LACKS_BLOB)));
    return r == 0;
}
