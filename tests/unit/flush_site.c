#include "flush_site.h"

#include <execinfo.h>
#include <sanitizer/common_interface_defs.h>
#include <stdio.h>
#include <string.h>

#include "base/buf.h"
#include "base/map.h"
#include "base/str.h"

static const char *const go_betweens[] = {
    "dir_flush",          "file_write_flushed",   "file_replace",
    "document_write_new", "document_replace",     "record_replace",
    "store_update",       "operation_update",     "flush",
    "flush_directory",    "item_directory_flush", "store_flush_all",
    "store_flush_record", "store_flush",          NULL};

enum { MOST_FRAMES = 16, FRAME_TEXT = 1024 };

// "FUNCTION:LINE" for the call and then for each that it was inlined into; an empty one ends them.
static const char *describe_call(void *return_address)
{
    static struct map known;
    char key[32];
    snprintf(key, sizeof key, "%p", return_address);
    char *text = map_get(&known, key);
    if (!text) {
        text = xzalloc(FRAME_TEXT);
        __sanitizer_symbolize_pc(return_address, "%f:%l", text, FRAME_TEXT - 1);
        map_put(&known, xstrdup(key), text);
    }
    return text;
}

static void describe_chain(struct buf *out)
{
    void *frames[MOST_FRAMES];
    int count = backtrace(frames, MOST_FRAMES);
    bool in_product = false;
    for (int i = 0; i < count; i++) {
        for (const char *call = describe_call(frames[i]); *call; call += strlen(call) + 1) {
            if (!in_product) {
                in_product = str_after(call, "__wrap_f") || str_after(call, "__wrap_sync");
                continue;
            }
            // Which of its directories have changed is not the caller's choice.
            if (str_after(call, "store_flush_all:"))
                buf_free(out);
            else
                buf_printf(out, "%s%s", out->length ? " < " : "", call);
            auto_free char *function = xprintf("%.*s", (int)strcspn(call, ":"), call);
            if (!strv_contains(go_betweens, function))
                return;
        }
    }
}

const char *flush_site_of_caller(void)
{
    static struct map sites;
    auto_buf struct buf chain = {0};
    describe_chain(&chain);
    char *site = map_get(&sites, buf_text(&chain));
    if (!site) {
        site = xstrdup(buf_text(&chain));
        map_put(&sites, site, site);
    }
    return site;
}
