#include "control/protocol.h"

#include <inttypes.h>

#include "base/str.h"
#include "base/version.h"

void control_write_line(struct buf *out, const char *key, const struct json *value)
{
    buf_printf(out, "{\"version\":%d,\"%s\":", CONTROL_VERSION, key);
    json_write(out, value);
    buf_add_text(out, "}\n");
}

int control_read_line(struct arena *arena, const char *text, size_t length, struct json **ret,
                      struct err *err)
{
    int r = json_parse(arena, text, length, ret, err);
    if (r < 0)
        return r;
    int64_t version = json_get_int(*ret, "version", -1);
    if (version < 0)
        return err_set(err, -EINVAL, "expected an object with \"version\": %d", CONTROL_VERSION);
    if (version != CONTROL_VERSION)
        return err_set(err, -EPROTONOSUPPORT,
                       "Orlop " ORLOP_VERSION " speaks version %d of the control protocol, not "
                       "%" PRId64 "; after an upgrade, restart the daemon",
                       CONTROL_VERSION, version);
    return 0;
}

static const struct {
    int code;
    const char *name;
} errors[] = {
    {-EINVAL, "Invalid"},       {-EPROTONOSUPPORT, "UnsupportedVersion"},
    {-ENOSYS, "UnknownMethod"}, {-EOPNOTSUPP, "Disabled"},
    {-EMSGSIZE, "TooLarge"},    {-EMFILE, "TooManyConnections"},
    {-ETIMEDOUT, "Timeout"},    {-EACCES, "Forbidden"},
    {-ENOENT, "NotFound"},      {-EEXIST, "AlreadyExists"},
    {-ENOSPC, "NoSpace"},       {-ERANGE, "OutOfRange"},
    {-EBUSY, "Busy"},           {-EAGAIN, "TryAgain"},
    {-ECANCELED, "Cancelled"},  {-ENOMEDIUM, "PoolAbsent"},
};

const char *control_error_name(int code)
{
    for (size_t i = 0; i < ARRAY_LEN(errors); i++)
        if (errors[i].code == code)
            return errors[i].name;
    return "Failed";
}

int control_error_code(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(errors); i++)
        if (str_eq(errors[i].name, name))
            return errors[i].code;
    return -EIO;
}
