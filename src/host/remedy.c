#include "host/remedy.h"

#include "base/str.h"

static const struct {
    int code;
    const char *remedy;
} remedies[] = {
    {-ENOSPC, "free some space or inodes, as by deleting volumes or snapshots"},
    {-EROFS, "look for disk errors in `dmesg`, then remount the filesystem writable or reboot"},
    {-EIO, "look for disk errors in `dmesg`, then repair the filesystem and reboot"},
    {-EMFILE, "raise LimitNOFILE of orlop.service, or stop what keeps its sockets busy"},
    {-ENFILE, "raise the sysctl fs.file-max, or stop what holds the machine's open files"},
};

const char *remedy_for(int code)
{
    for (size_t i = 0; i < ARRAY_LEN(remedies); i++)
        if (remedies[i].code == code)
            return remedies[i].remedy;
    return NULL;
}

void remedy_append(struct err *err)
{
    // Match the message and not the code, since callers in between may have changed the code.
    for (size_t i = 0; i < ARRAY_LEN(remedies); i++)
        if (str_ends_with(err->msg, strerror(-remedies[i].code)))
            err_format(err, err->code, "%s; %s", err->msg, remedies[i].remedy);
}
