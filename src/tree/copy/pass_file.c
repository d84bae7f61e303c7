// Copies one entry that is not a directory, in the cheapest way that is exact: keep what is there,
// link to another name of the same file, link to the previous copy, or copy. A file in the target
// is never changed in place, since it may be the previous copy's too.
#include "tree/copy/pass.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "tree/copy/file_copy.h"
#include "tree/metadata.h"

// Below every filesystem's limit on hard links, so that after linking to the previous copy, linkat
// cannot fail with EMLINK for the file's other names.
enum { MOST_SHARED_LINKS = 30000 };

// The file under the walk's current name.
struct file {
    int pin_fd;
    int fd; // open for reading, if regular
    const struct inode *source;
    struct inode existing; // under that name in the target
};

static int target_dir(const struct pass *pass)
{
    return trail_top(&pass->target)->fd;
}

// Opens a directory of the target.
static int open_logged(struct pass *pass, uint32_t path_id)
{
    if (path_id == trail_top(&pass->target)->path_id)
        return inode_open_dir(target_dir(pass), ".");
    auto_path_descent struct path_descent descent = {.id = path_id};
    int fd = inode_open_dir(pass->copy->options.target_fd, ".");
    for (struct logged_name name; fd >= 0 && path_log_descend(&pass->paths, &descent, &name);) {
        auto_close int parent_fd = fd;
        fd = inode_open_dir(parent_fd, name.text);
    }
    return fd;
}

// This, keep_if_equal and the other link_ functions return 1 if the name is done, and 0 if the next
// method has to be tried.
static int link_to_first_name(struct pass *pass, struct file *file, struct err *err)
{
    struct first_name first;
    notes_get(&pass->first_names, file->source->number, &first);
    if (!first.path_id || first.born_ns != file->source->born_ns)
        return 0;
    struct logged_name name;
    path_log_get(&pass->paths, first.path_id, &name);
    struct inode first_name = {0};
    auto_close int dir_fd = open_logged(pass, name.parent);
    int r = dir_fd < 0 ? dir_fd : inode_stat(dir_fd, name.text, &first_name);
    if (r < 0 && !trail_name_changed(r))
        return err_set(err, r, "find the file's first name: %s", strerror(-r));
    // In a tree that is changing, the walk may have met that name again, on another file.
    if (r < 0 || ledger_get(&pass->copy->ledger, first_name.number).source != file->source->number)
        return 0;
    if (first_name.number == file->existing.number)
        return 1;
    if (pass_prepare_name(pass, &file->existing, err) < 0)
        return err_code(err);
    if (linkat(dir_fd, name.text, target_dir(pass), pass->walk.name, 0) < 0)
        return err_sys(err, "make a hard link");
    return 1;
}

static bool is_current(const struct pass *pass, const struct file *file)
{
    return file->existing.mode && ledger_is_current(&pass->copy->ledger, file->existing.number,
                                                    file->source, &pass->writers);
}

int pass_open_source(int pin_fd, const struct copy_control *control, struct err *err)
{
    int fd;
    while ((fd = inode_open_pinned(pin_fd)) == -EWOULDBLOCK) {
        if (copy_control_check(control, err) < 0)
            return err_wrap(err, "wait for a lease on the file to end");
        nanosleep(&(struct timespec){.tv_nsec = 10 * NS_PER_MS}, NULL);
    }
    return fd < 0 ? err_set(err, fd, "open: %s", strerror(-fd)) : fd;
}

static bool has_links_to_spare(const struct inode *source, const struct inode *candidate)
{
    return (uint64_t)candidate->links + source->links <= MOST_SHARED_LINKS;
}

int pass_may_share(int source_fd, const struct inode *source, int candidate_fd,
                   const struct inode *candidate, bool drop_selinux_label, struct err *err)
{
    if (!has_links_to_spare(source, candidate))
        return 0;
    return metadata_equal(source_fd, source, candidate_fd, candidate, drop_selinux_label, err);
}

// Compares all that a copy keeps. On a match the candidate is entered as this file's copy.
static int record_if_equal(struct pass *pass, const struct file *file, int pin_fd,
                           const struct inode *candidate, struct err *err)
{
    const struct tree_copy_options *options = &pass->copy->options;
    int r = pass_may_share(file->fd, file->source, pin_fd, candidate, options->drop_selinux_labels,
                           err);
    if (r <= 0)
        return r;
    auto_close int fd = inode_open_pinned(pin_fd);
    if (fd < 0)
        return 0;
    struct ledger_entry entry =
        ledger_open(&pass->copy->ledger, candidate->number, file->source, &pass->writers);
    if (pass->writers.includes)
        ledger_write_back_source(&entry, file->fd, options->control->hurry);
    r = tree_files_equal(file->fd, fd, options->control, err);
    // If the old copy cannot be read, the file is copied afresh.
    if (r == -EIO)
        return 0;
    entry.complete = r > 0;
    ledger_put(&pass->copy->ledger, candidate->number, &entry);
    return r;
}

// Keeps the earlier pass's copy of a file that may have changed but compares equal. That saves
// writing it again, and keeps a hard link to the previous copy.
static int keep_if_equal(struct pass *pass, struct file *file, struct err *err)
{
    if (!S_ISREG(file->existing.mode))
        return 0;
    const struct ledger_entry entry = ledger_get(&pass->copy->ledger, file->existing.number);
    if (!entry.complete || entry.source != file->source->number || pass_has_reflinks(pass->copy))
        return 0;
    struct inode existing;
    auto_close int pin_fd = inode_pin(target_dir(pass), pass->walk.name, &existing);
    return pin_fd < 0 ? 0 : record_if_equal(pass, file, pin_fd, &existing, err);
}

static int link_to_previous(struct pass *pass, struct file *file, struct err *err)
{
    if (pass->previous.count != pass->target.count || pass_has_reflinks(pass->copy))
        return 0;
    struct inode candidate;
    auto_close int pin_fd = inode_pin(trail_top(&pass->previous)->fd, pass->walk.name, &candidate);
    // A candidate in the ledger is already the copy of another source file. Linking to it would
    // make two separate files into one.
    if (pin_fd < 0 || ledger_get(&pass->copy->ledger, candidate.number).source)
        return 0;
    int r = record_if_equal(pass, file, pin_fd, &candidate, err);
    if (r <= 0)
        return r;
    if (pass_prepare_name(pass, &file->existing, err) < 0)
        return err_code(err);
    file->existing = (struct inode){0};
    // This fails across project quotas, or if the previous copy is being deleted.
    return linkat(AT_FDCWD, fd_path_of(pin_fd).text, target_dir(pass), pass->walk.name,
                  AT_SYMLINK_FOLLOW) == 0;
}

// The previous copy's ledger shows that the source has not changed since, so nothing is opened.
static int link_if_vouched_for(struct pass *pass, struct file *file, struct err *err)
{
    struct tree_copy *copy = pass->copy;
    const struct inode *source = file->source;
    if (!copy->has_previous_ledger || pass->previous.count != pass->target.count ||
        !S_ISREG(source->mode))
        return 0;
    int previous_dir = trail_top(&pass->previous)->fd;
    struct inode candidate;
    if (inode_stat(previous_dir, pass->walk.name, &candidate) < 0 ||
        !ledger_is_current(&copy->previous_ledger, candidate.number, source, &pass->writers) ||
        !has_links_to_spare(source, &candidate) || !metadata_status_equal(source, &candidate) ||
        ledger_get(&copy->ledger, candidate.number).source)
        return 0;
    if (pass_prepare_name(pass, &file->existing, err) < 0)
        return err_code(err);
    file->existing = (struct inode){0};
    if (linkat(previous_dir, pass->walk.name, target_dir(pass), pass->walk.name, 0) < 0)
        return 0;
    const struct ledger_entry entry = {source->number, source->changed_ns,
                                       ledger_is_settled(source, &pass->writers), true};
    ledger_put(&copy->ledger, candidate.number, &entry);
    return 1;
}

static int copy_regular(struct pass *pass, struct file *file, struct err *err)
{
    if (pass_prepare_name(pass, &file->existing, err) < 0)
        return err_code(err);
    auto_close int fd = openat(target_dir(pass), pass->walk.name,
                               O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, file->source->mode & 0777);
    struct stat target;
    if (fd < 0 || fstat(fd, &target) < 0)
        return err_sys(err, "create the file");
    const struct file_job job = {
        .source_fd = fd_take(&file->fd),
        .target_fd = fd_take(&fd),
        .source = *file->source,
        .target = target.st_ino,
        .entry = ledger_open(&pass->copy->ledger, target.st_ino, file->source, &pass->writers),
        .in_use = pass->writers.includes != NULL,
        .path = walk_path(&pass->walk),
    };
    return copy_workers_add(pass->workers, &job, err);
}

static int make_special(struct pass *pass, const struct file *file)
{
    const struct inode *source = file->source;
    if (!S_ISLNK(source->mode))
        return mknodat(target_dir(pass), pass->walk.name, source->mode & S_IFMT,
                       source->special_device);
    char destination[PATH_MAX + 1];
    ssize_t length = readlinkat(file->pin_fd, "", destination, PATH_MAX);
    if (length < 0)
        return -1;
    destination[length] = '\0';
    return symlinkat(destination, target_dir(pass), pass->walk.name);
}

// Symbolic links, devices, FIFOs and sockets.
static int copy_special(struct pass *pass, struct file *file, struct err *err)
{
    if (pass_prepare_name(pass, &file->existing, err) < 0)
        return err_code(err);
    if (make_special(pass, file) < 0)
        return err_sys(err, "create the link or special file");
    struct inode target;
    auto_close int pin_fd = inode_pin(target_dir(pass), pass->walk.name, &target);
    if (pin_fd < 0)
        return err_set(err, pin_fd, "open the copy: %s", strerror(-pin_fd));
    struct ledger_entry entry =
        ledger_open(&pass->copy->ledger, target.number, file->source, &pass->writers);
    int r = metadata_copy(file->pin_fd, file->source, pin_fd,
                          pass->copy->options.drop_selinux_labels, err);
    entry.complete = r == 0;
    ledger_put(&pass->copy->ledger, target.number, &entry);
    return r;
}

static int update(struct pass *pass, struct file *file, struct err *err)
{
    if (is_current(pass, file))
        return 0;
    if (!S_ISREG(file->source->mode))
        return copy_special(pass, file, err);
    int r = link_if_vouched_for(pass, file, err);
    if (r != 0)
        return r;
    file->fd = pass_open_source(file->pin_fd, pass->copy->options.control, err);
    r = file->fd < 0 ? file->fd : keep_if_equal(pass, file, err);
    if (r == 0)
        r = link_to_previous(pass, file, err);
    if (r == 0)
        r = copy_regular(pass, file, err);
    return r;
}

static void note_first_name(struct pass *pass, const struct inode *source)
{
    uint32_t directory = path_log_add_trail(&pass->paths, &pass->target);
    const struct first_name first = {source->born_ns,
                                     path_log_add(&pass->paths, directory, 0, pass->walk.name)};
    notes_put(&pass->first_names, source->number, &first);
}

int pass_file(struct pass *pass, struct err *err)
{
    struct file file = {.fd = -1, .source = &pass->walk.inode};
    // Most files of a second snapshot end here, after two system calls.
    int r = pass->here->was_empty && file.source->links == 1 ? link_if_vouched_for(pass, &file, err)
                                                             : 0;
    if (r != 0)
        return r < 0 ? r : 0;
    if (pass_stat_target(pass, pass->walk.name, &file.existing, err) < 0)
        return err_code(err);
    if (file.source->links == 1 && is_current(pass, &file))
        return 0;
    auto_close int pin_fd = file.pin_fd = walk_pin(&pass->walk, err);
    if (pin_fd < 0)
        return pin_fd == -ENOENT ? 0 : pin_fd;

    r = link_to_first_name(pass, &file, err);
    if (r == 0) {
        r = update(pass, &file, err);
        if (r >= 0 && file.source->links > 1)
            note_first_name(pass, file.source);
    }
    fd_close(&file.fd);
    return r < 0 ? r : 0;
}
