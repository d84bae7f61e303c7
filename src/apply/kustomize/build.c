#include "apply/kustomize/build.h"

#include <sys/stat.h>

#include "apply/kustomize/resource.h"
#include "base/file.h"
#include "codec/yaml.h"

enum { MOST_NOTES = 100 };

static const char *describe_place(struct build *build)
{
    const struct place *place = &build->place;
    const struct resource *subject = build->subject;
    const char *text = place->line
                           ? arena_printf(&build->scratch, "%s:%u", place->file, place->line)
                           : place->file;
    return subject ? arena_printf(&build->scratch, "%s: %.99s %.253s", text, subject->id.kind,
                                  subject->id.name)
                   : text;
}

static _Noreturn void give_up(struct build *build, const char *message)
{
    apply_plan_problem(build->plan, build->bundle, "BadManifest", "%.2000s", message);
    longjmp(build->refused, 1);
}

void build_refuse(struct build *build, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *cause = arena_vprintf(&build->scratch, format, args);
    va_end(args);
    give_up(build, arena_printf(&build->scratch, "%s: %s", describe_place(build), cause));
}

void build_remark(struct build *build, const char *remark)
{
    if (build->bundle->notes->length < MOST_NOTES)
        apply_plan_note(build->plan, build->bundle, "%s",
                        build_printf(build, "%s: %s", describe_place(build), remark));
}

void build_note(struct build *build, const char *what)
{
    build_remark(build, arena_printf(&build->scratch, "kustomize would %s", what));
}

void build_enter(struct build *build, const struct json *entry)
{
    build->place.line = entry ? entry->line : 0;
    build->subject = NULL;
}

void build_count_steps(struct build *build, size_t steps)
{
    if ((build->usage->steps += steps) > OWN_MAX_STEPS)
        build_refuse(build, "the kustomizations take more than 100 million steps; apply them in "
                            "parts, or narrow the patches' targets");
}

void build_count_bytes(struct build *build, size_t bytes)
{
    if ((build->usage->made_bytes += bytes) > OWN_MAX_MADE_BYTES)
        build_refuse(build, "patches, generators and transformers make more than 32 MiB; apply "
                            "the kustomizations in parts");
}

void build_check_usage(struct build *build)
{
    if (own_usage_is_exceeded(build->usage))
        build_refuse(build, OWN_TOO_MUCH);
}

void *build_alloc(struct build *build, size_t size)
{
    build_count_bytes(build, size);
    return arena_alloc(&build->plan->arena, size);
}

char *build_copy_text(struct build *build, const char *text, size_t length)
{
    return memcpy(build_alloc(build, length + 1), text, length);
}

char *build_printf(struct build *build, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = arena_vprintf(&build->plan->arena, format, args);
    va_end(args);
    build_count_bytes(build, strlen(text) + 1);
    return text;
}

bool build_same(struct build *build, const char *a, const char *b)
{
    size_t length = 0;
    while (a[length] && a[length] == b[length])
        length++;
    build_count_steps(build, 1 + length / 8);
    return a[length] == b[length];
}

const char **build_split(struct build *build, const char *path, char separator)
{
    const char *parts[JSON_MAX_DEPTH];
    char *out = build_alloc(build, strlen(path) + 1);
    size_t count = 0;
    parts[count++] = out;
    for (path += *path == separator; *path; path++) {
        if (*path != separator) {
            path += *path == '\\' && path[1] == separator;
            *out++ = *path;
        } else if (count < ARRAY_LEN(parts)) {
            parts[count++] = ++out;
        } else {
            build_refuse(build, "a path has more than 100 parts");
        }
    }
    return memcpy(build_alloc(build, (count + 1) * sizeof *parts), parts, count * sizeof *parts);
}

const char *build_path(struct build *build, const char *name)
{
    return build_printf(build, "%s%s", *name == '/' ? "" : build->place.directory, name);
}

bool build_is_within(struct build *build, const char *path, bool upwards)
{
    auto_free char *own = realpath(str_or(build->place.directory, "."), NULL);
    auto_free char *other = realpath(path, NULL);
    if (!own || !other)
        return !upwards; // reading it will say what is wrong
    const char *outer = upwards ? other : own, *rest = str_after(upwards ? own : other, outer);
    return rest && (*rest == '/' || !outer[1]);
}

void build_read(struct build *build, const char *path, bool secret)
{
    struct err err;
    struct stat status;
    build->usage->files++;
    build_check_usage(build);
    buf_free(&build->buffer);
    if (stat(path, &status) == 0 && S_ISFIFO(status.st_mode))
        build_refuse(build, "this is a pipe; name a file");
    if (file_read(AT_FDCWD, path, YAML_MAX_BYTES, &build->buffer, &err) >= 0)
        return;
    if (secret || strstr(path, ": ") || strchr(path, '\n')) // or a patch in place of a path
        build_refuse(build, "cannot read the file that this line names: %s", strerror(-err.code));
    build_refuse(build, "%s", err.msg);
}

const char *build_read_within(struct build *build, const char *name, bool secret)
{
    if (strstr(name, "://"))
        build_refuse(build, "Orlop fetches no remote resource; copy it into the directory");
    const char *path = build_path(build, name);
    if (!build_is_within(build, path, false))
        build_refuse(build, "the file is outside the kustomization's directory; move it there");
    build_read(build, path, secret);
    return path;
}

void build_doubt_empty_file(struct build *build)
{
    if (build->buffer.length)
        return;
    build->plan->withholds_prune = true;
    build_remark(build,
                 "the file is empty, so nothing is pruned; restore it, or put a comment in it");
}

struct json *build_parse(struct build *build, const char *name, bool verbatim)
{
    struct json problems = {.type = JSON_ARRAY};
    struct json *documents = (verbatim ? yaml_read_verbatim : yaml_read_leniently)(
        &build->plan->arena, name, buf_text(&build->buffer), build->buffer.length, &problems);
    own_usage_add_text(build->usage, build->buffer.length, documents, &problems);
    if (problems.first)
        give_up(build, problems.first->text);
    build_check_usage(build);
    return documents;
}

struct json *build_parse_one(struct build *build, const char *name)
{
    struct json *document = build_parse(build, name, false)->first;
    if (document && document->next)
        give_up(build, build_printf(build, "%s:%u: a second document; this file holds only one",
                                    name, document->next->line));
    const char *line = buf_text(&build->buffer);
    unsigned starts = 0;
    for (unsigned number = 1; document && number < document->line; number++) {
        starts += str_after(line, "---") != NULL;
        line = strchrnul(line, '\n');
        line += *line != '\0';
    }
    if (starts > 1)
        build_note(build, "read no further than the file's empty first document");
    return document;
}

bool words_contain(const char *words, const char *word)
{
    for (size_t length; *words; words += length + (words[length] == ' ')) {
        length = strcspn(words, " ");
        if (strncmp(words, word, length) == 0 && !word[length])
            return true;
    }
    return false;
}
