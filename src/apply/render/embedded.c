#include "apply/render/embedded.h"

#include <string.h>
#include <zlib.h>

struct json *embedded_files(struct arena *arena)
{
    enum { GZIP_FORMAT = 16 };
    char *plain = arena_alloc(arena, embedded_plain_size);
    z_stream stream = {
        .next_in = (Bytef *)embedded_gzip,
        .avail_in = (uInt)embedded_gzip_size,
        .next_out = (Bytef *)plain,
        .avail_out = (uInt)embedded_plain_size,
    };
    if (inflateInit2(&stream, MAX_WBITS + GZIP_FORMAT) != Z_OK ||
        inflate(&stream, Z_FINISH) != Z_STREAM_END)
        abort(); // out of memory, or the binary is damaged
    inflateEnd(&stream);

    struct json *files = json_new(arena, JSON_OBJECT);
    for (const char *at = plain; at < plain + embedded_plain_size;) {
        struct json *file = json_new(arena, JSON_STRING);
        file->key = at;
        file->text = at + strlen(at) + 1;
        file->length = strlen(file->text);
        at = file->text + file->length + 1;
        json_append(files, file);
    }
    return files;
}
