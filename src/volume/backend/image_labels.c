#include "volume/backend/image_labels.h"

#include <limits.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/log.h"
#include "base/str.h"
#include "tree/labels.h"

// On the filesystem's root, which pods do not see: the id of the volume that the labels were made
// for. A copy of the image therefore names another volume.
#define LABELLED_FOR "trusted.orlop.labelled-for"

static int note(int root_fd, const char *id, struct err *err)
{
    if (fsetxattr(root_fd, LABELLED_FOR, id, strlen(id), 0) < 0)
        return err_sys(err, "note whose they are");
    return 0;
}

static int prepare(struct operation *operation, int root_fd, int pods_fd, struct err *err)
{
    const char *id = operation->record.id;
    char label[1024] = "", labelled_for[NAME_MAX + 1] = "";
    // While SELinux runs this never fails, and a file without a label shows as unlabeled_t.
    if (fgetxattr(pods_fd, SELINUX_LABEL, label, sizeof label - 1) < 0 && errno != ERANGE)
        return 0;
    fgetxattr(root_fd, LABELLED_FOR, labelled_for, sizeof labelled_for - 1);
    bool unlabelled = strstr(label, ":unlabeled_t");
    if (!unlabelled && str_eq(labelled_for, id))
        return 0;
    // An older release left no note, and its labels may well be the volume's own.
    if (!unlabelled && !*labelled_for)
        return note(root_fd, id, err);
    log_info("setting the SELinux labels of volume %s before its first pod starts", id);
    // No volume has the id "-", so a walk that is cut short is made again. A full filesystem may
    // have no room for that note, and needs its labels all the same.
    note(root_fd, "-", err);
    const struct copy_control control = {.cancel = &operation->cancel};
    if (labels_drop(pods_fd, LABEL_FOR_ANY_POD, &control, err) < 0)
        return err_code(err);
    return note(root_fd, id, err);
}

void image_labels_prepare(struct operation *operation, int root_fd, int pods_fd)
{
    struct err err;
    int r = prepare(operation, root_fd, pods_fd, &err);
    // No fault: the policy lacks the type, or the option context= labels the whole mount.
    if (r < 0 && r != -EINVAL && r != -EOPNOTSUPP)
        log_warn("cannot set the SELinux labels of volume %s: %s", operation->record.id, err.msg);
}
