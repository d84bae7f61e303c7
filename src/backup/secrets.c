#include "backup/secrets.h"

#include "base/file.h"
#include "base/str.h"

#define SPACE " \t\r\n\v\f"

enum { MOST_BYTES = 64 * 1024 };

const char *secret_path(struct arena *arena, const char *name)
{
    if (!name || strchr(name, '/'))
        return name;
    return str_join(arena,
                    str_or(getenv("CREDENTIALS_DIRECTORY"), "/run/credentials/orlop.service"), "/",
                    name, NULL);
}

static char *trim(char *text)
{
    text += strspn(text, SPACE);
    for (char *end = text + strlen(text); end > text && strchr(SPACE, end[-1]);)
        *--end = '\0';
    return text;
}

static char *read_text(struct arena *arena, const char *name, struct err *err)
{
    auto_buf struct buf text = {0};
    const char *path = secret_path(arena, name);
    if (file_read(AT_FDCWD, path, MOST_BYTES, &text, err) < 0)
        err_format(err, -EINVAL, "%.300s; %s", err->msg,
                   path == name ? "check that path, and that root may read it"
                                : "give orlop.service that credential with LoadCredential=");
    else if (strlen(text.data) != text.length)
        err_format(err, -EINVAL, "%.300s is not plain text; save it as UTF-8", path);
    else
        return arena_strdup(arena, text.data + (str_after(text.data, "\xef\xbb\xbf") ? 3 : 0));
    return NULL;
}

int secret_read_password(struct arena *arena, const char *name, const char **ret, struct err *err)
{
    if (!name)
        return err_set(err, -EINVAL,
                       "no password is given; name its file with --password-file, or with "
                       "passwordFile under `backup:` in the configuration");
    char *text = read_text(arena, name, err);
    if (!text)
        return err_wrap(err, "the password file");
    *ret = trim(text);
    return **ret ? 0 : err_set(err, -EINVAL, "the password file %.300s is empty", name);
}

// As in a shell, a comment starts at a # that follows a blank and is outside the quotes.
static char *cut_comment(char *value)
{
    char *start = value + strspn(value, SPACE);
    char *closing = *start == '"' || *start == '\'' ? strchr(start + 1, *start) : NULL;
    for (char *c = closing ? closing : value; *c; c++)
        if (strchr(SPACE, *c) && c[1] == '#')
            c[1] = '\0';
    return trim(value);
}

// NULL unless it is fit for a header.
static const char *unquote(char *value)
{
    size_t length = strlen(value);
    if (length >= 2 && (*value == '"' || *value == '\'') && value[length - 1] == *value) {
        value[length - 1] = '\0';
        value++;
    }
    for (const char *c = value; *c; c++)
        if ((unsigned char)*c < ' ')
            return NULL;
    return value;
}

// Other keys are passed over, so that a file that was written for restic will do.
int secret_read_credentials(struct arena *arena, const char *name, struct json **ret,
                            struct err *err)
{
    *ret = json_new(arena, JSON_OBJECT);
    char *rest = name ? read_text(arena, name, err) : NULL, *line;
    if (name && !rest)
        return err_wrap(err, "the credentials file");
    for (unsigned number = 1; (line = strsep(&rest, "\n")); number++) {
        line = trim(line);
        if (!*line || *line == '#')
            continue;
        line += str_after(line, "export ") || str_after(line, "export\t") ? strlen("export ") : 0;
        const char *key = trim(strsep(&line, "=")),
                   *value = line ? unquote(cut_comment(line)) : NULL;
        if (!value)
            return err_set(err, -EINVAL,
                           "%.300s:%u: expected KEY=VALUE, such as AWS_ACCESS_KEY_ID=... or "
                           "RESTIC_REST_USERNAME=...",
                           name, number);
        json_set(*ret, key, json_build(arena, "%s", value));
    }
    return 0;
}
