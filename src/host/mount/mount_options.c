#include "host/mount/mount_options.h"

#include "base/str.h"

#define ATIME_MODES (MS_NOATIME | MS_RELATIME | MS_STRICTATIME)

// The kernel takes one page of options, to which Orlop adds a few of its own.
enum { LONGEST_DATA = 4000 };

// A later option overrides an earlier one, as with mount(8).
static const struct {
    const char *name;
    unsigned long set, clear;
} flag_options[] = {
    {"ro", MS_RDONLY, 0},
    {"rw", 0, MS_RDONLY},
    {"noexec", MS_NOEXEC, 0},
    {"exec", 0, MS_NOEXEC},
    {"nosuid", MS_NOSUID, 0},
    {"nodev", MS_NODEV, 0},
    {"noatime", MS_NOATIME, ATIME_MODES},
    {"relatime", MS_RELATIME, ATIME_MODES},
    {"strictatime", MS_STRICTATIME, ATIME_MODES},
    {"atime", 0, MS_NOATIME},
    {"norelatime", 0, MS_RELATIME},
    {"nostrictatime", 0, MS_STRICTATIME},
    {"nodiratime", MS_NODIRATIME, 0},
    {"diratime", 0, MS_NODIRATIME},
    {"nosymfollow", MS_NOSYMFOLLOW, 0},
    {"symfollow", 0, MS_NOSYMFOLLOW},
    // What mount(8) implies when it lets ordinary users mount.
    {"user", MS_NOEXEC, 0},
    {"users", MS_NOEXEC, 0},
};

// Only mount(8) and systemd know these, and they change nothing about a volume's mount.
static const char *const ignored_options[] = {
    "defaults", "async", "_netdev", "nofail", "auto", "noauto",   "nouser",     "nousers", "owner",
    "noowner",  "group", "nogroup", "silent", "loud", "iversion", "noiversion", NULL};

static bool is_ignored(const char *option)
{
    return strv_contains(ignored_options, option) || str_after(option, "x-") ||
           str_after(option, "X-") || str_after(option, "comment=");
}

// A name also matches with any "=value" or ".suffix".
static const struct {
    const char *const *names;
    const char *reason;
} refused_options[] = {
    {(const char *const[]){"dev", "suid", NULL}, "would let a pod gain privileges on the node"},
    {(const char *const[]){"bind",       "rbind",      "move",        "remount", "loop",
                           "shared",     "rshared",    "slave",       "rslave",  "private",
                           "rprivate",   "unbindable", "runbindable", "offset",  "sizelimit",
                           "encryption", "verity",     "helper",      "uhelper", "X-mount",
                           "x-mount",    NULL},
     "says how to mount, which is up to Orlop"},
    {(const char *const[]){"discard", "init_itable", NULL},
     "would give away the space that is set aside for the volume"},
    {(const char *const[]){"nobarrier", "barrier=0", "noload", "norecovery", NULL},
     "would corrupt the volume after a power cut"},
    {(const char *const[]){"errors=panic", NULL}, "would let one volume stop the node"},
    {(const char *const[]){"journal_dev", "journal_path", "logdev", "rtdev", NULL},
     "names a device outside the volume"},
};

static const char *refusal_of(const char *option)
{
    for (size_t i = 0; i < ARRAY_LEN(refused_options); i++)
        for (const char *const *name = refused_options[i].names; *name; name++) {
            const char *rest = str_after(option, *name);
            if (rest && (!*rest || *rest == '=' || *rest == '.'))
                return refused_options[i].reason;
        }
    return NULL;
}

static bool apply_flag(const char *option, unsigned long *flags)
{
    for (size_t i = 0; i < ARRAY_LEN(flag_options); i++)
        if (str_eq(option, flag_options[i].name)) {
            *flags = (*flags & ~flag_options[i].clear) | flag_options[i].set;
            return true;
        }
    return false;
}

static int add_option(const char *option, unsigned long *flags, struct buf *data, struct err *err)
{
    const char *refusal = refusal_of(option);
    if (refusal)
        return err_set(err, -EINVAL, "mount option \"%s\" %s; remove it from mountOptions", option,
                       refusal);
    if (is_ignored(option) || apply_flag(option, flags))
        return 0;
    buf_printf(data, "%s%s", data->length ? "," : "", option);
    if (data->length > LONGEST_DATA)
        return err_set(err, -EINVAL, "mountOptions are longer than the limit of %d bytes",
                       LONGEST_DATA);
    return 0;
}

// The length of the option that `text` starts with, or -1 if it leaves a quote open.
static ptrdiff_t option_length(const char *text)
{
    bool quoted = false;
    const char *end = text;
    for (; *end && (quoted || *end != ','); end++)
        quoted ^= *end == '"';
    return quoted ? -1 : end - text;
}

// Only the security module reads quotes. Elsewhere the kernel would split at a quoted comma, and
// so see an option that was never checked.
bool mount_option_is_label(const char *option)
{
    return str_after(option, "context=") || str_after(option, "fscontext=") ||
           str_after(option, "defcontext=") || str_after(option, "rootcontext=");
}

unsigned long mount_flags_parse(const char *text)
{
    unsigned long flags = 0;
    auto_free char *copy = xstrdup(text);
    char *rest = copy;
    for (const char *option; (option = strsep(&rest, ","));)
        apply_flag(option, &flags);
    // The mount table shows strictatime only as the absence of the other atime options.
    return flags & ATIME_MODES ? flags : flags | MS_STRICTATIME;
}

bool mount_flags_fit(unsigned long present, unsigned long wanted, unsigned long inherited)
{
    const unsigned long compared = MS_NOEXEC | MS_NODIRATIME | MS_NOSYMFOLLOW | ATIME_MODES;
    inherited = wanted & ATIME_MODES ? inherited & ~ATIME_MODES : inherited | MS_RELATIME;
    return !(wanted & ~present & compared) && !(present & ~(wanted | inherited) & compared);
}

int mount_options_parse(struct arena *arena, const char *const *options, struct mount_options *ret,
                        struct err *err)
{
    auto_buf struct buf data = {0};
    unsigned long flags = 0;
    for (; options && *options; options++) {
        for (const char *text = *options; *(text += strspn(text, ", "));) {
            ptrdiff_t length = option_length(text);
            if (length < 0)
                return err_set(err, -EINVAL, "mount option %s lacks its closing quote", text);
            char *option = arena_strndup(arena, text, (size_t)length);
            text += length;
            while (option[length - 1] == ' ')
                option[--length] = '\0';
            if (strchr(option, ',') && !mount_option_is_label(option))
                return err_set(err, -EINVAL, "mount option %s may not hold a comma", option);
            int r = add_option(option, &flags, &data, err);
            if (r < 0)
                return r;
        }
    }
    *ret = (struct mount_options){flags, arena_strdup(arena, buf_text(&data))};
    return 0;
}

const char *mount_option_next(struct arena *arena, const char **data)
{
    ptrdiff_t length = option_length(*data);
    if (length <= 0)
        return NULL;
    const char *option = arena_strndup(arena, *data, (size_t)length);
    *data += length + ((*data)[length] == ',');
    return option;
}
