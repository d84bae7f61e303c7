// The input is a list of files, in pages that form feeds separate. A REST server's gives the files
// that json_parse finds in it. S3's is taken only up to a last page, and gives only names that it
// has.

// wrap: blocking_socket_connect blocking_socket_close blocking_socket_send
// wrap: blocking_socket_receive pace_sleep
#include "scripted_server.h"

#define ID "ab23456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define OBJECT "<Contents><Key>p/data/ab/@0</Key><Size>12</Size></Contents>"

enum { MOST_PAGES = 4 };

const char *const fuzz_words[] = {"@0",
                                  "\f",
                                  "<Contents>",
                                  "</Contents>",
                                  "<IsTruncated>false<",
                                  "</ListBucketResult>",
                                  "<NextContinuationToken>",
                                  "&quot;",
                                  "&",
                                  "\r\n",
                                  " ",
                                  "null",
                                  "[",
                                  "]",
                                  ",",
                                  "-1",
                                  "99999999999999999999",
                                  NULL};

void fuzz_seeds(struct arena *arena)
{
    fuzz_add_json_seed(
        "[{'name':'@0','size':12}, {'name':'@0-tmp','size':0},{'size':1,'name':'@0'}]\n");
    FUZZ_SEED("null");
    FUZZ_SEED("<ListBucketResult><IsTruncated>true</IsTruncated><NextContinuationToken>a&amp;b="
              "</NextContinuationToken>" OBJECT "</ListBucketResult>\f"
              "<ListBucketResult>" OBJECT "<IsTruncated>false</IsTruncated></ListBucketResult>");
}

static bool list(struct arena *arena, const char *kind, const struct buf *pages, size_t count,
                 struct spool *out)
{
    auto_target struct target *target = open_target(arena, kind);
    struct buf answers[MOST_PAGES] = {0};
    struct err err = {0};
    for (size_t i = 0; i < count; i++) {
        buf_printf(&answers[i], "HTTP/1.1 200 OK\r\nContent-Length: %zu\r\n\r\n", pages[i].length);
        buf_add(&answers[i], pages[i].data, pages[i].length);
    }
    server_start(answers, count, 1000);
    int r = target->type->list(target, FILE_PACK, out, &err);
    CHECK(r == 0 || fuzz_is_explained(r, &err));
    for (size_t i = 0; i < count; i++)
        buf_free(&answers[i]);
    return r == 0;
}

static bool check_rest(struct arena *arena, const struct buf *page)
{
    auto_spool struct spool out = {0};
    struct json *expected;
    if (!list(arena, "rest", page, 1, &out))
        return false;
    // What follows the array is not read.
    size_t length = page->length;
    while (json_parse(arena, page->data, length, &expected, &(struct err){0}) < 0) {
        const char *bracket = length ? memrchr(page->data, ']', length - 1) : NULL;
        if (!bracket) {
            CHECK(page->length > 2 * JSON_MAX_DEPTH); // an element's depth counts from the element
            return false;
        }
        length = (size_t)(bracket - page->data) + 1;
    }
    struct span files = spool_from(&out, 0);
    JSON_FOREACH (each, expected) {
        struct listed_file file = {.size = json_get_int(each, "size", 0)}, found;
        if (digest_parse(json_get_string(each, "name"), &file.id))
            CHECK(span_take_record(&files, &found, sizeof found) &&
                  !memcmp(&found, &file, sizeof file));
    }
    CHECK(files.size == 0);
    return true;
}

static bool check_s3(struct arena *arena, const struct buf *pages, size_t count)
{
    auto_spool struct spool out = {0};
    if (!list(arena, "s3", pages, count, &out))
        return false;
    const char *all = "";
    for (size_t i = 0; i < server.requests; i++) {
        CHECK(strstr(pages[i].data, "</ListBucketResult>"));
        all = str_join(arena, all, pages[i].data, NULL);
    }
    CHECK(strstr(pages[server.requests - 1].data, "<IsTruncated>false"));
    struct listed_file file;
    for (struct span rest = spool_from(&out, 0); span_take_record(&rest, &file, sizeof file);
         all++) {
        const struct file_path path = target_path_of(&(struct file_name){FILE_PACK, file.id}, true);
        CHECK((all = strstr(all, str_join(arena, "<Key>p/", path.text, NULL))));
    }
    return true;
}

bool fuzz_one(struct arena *arena, const char *bytes, size_t size)
{
    struct buf pages[MOST_PAGES] = {0};
    size_t count = 0;
    while (count < MOST_PAGES &&
           fuzz_take_part(&bytes, &size, '\f', (const char *[]){ID, NULL}, &pages[count]))
        count++;
    bool is_taken = check_rest(arena, pages);
    is_taken |= check_s3(arena, pages, count);
    for (size_t i = 0; i < MOST_PAGES; i++)
        buf_free(&pages[i]);
    return is_taken;
}
