#include "tree/copy/pass.h"

#include <string.h>

#include "base/clock.h"
#include "tree/copy/file_copy.h"
#include "tree/metadata.h"
#include "tree/remove.h"

// What an inode and its name take, roughly, on any filesystem.
enum { INODE_BYTES = 512, DIRECTORY_BYTES = 4096 };
enum { FIRST_NAMES_KIB = 256 };

static int fail(int negative_errno, const char *attempt, struct err *err)
{
    return err_set(err, negative_errno, "%s: %s", attempt, strerror(-negative_errno));
}

int64_t pass_entry_cost(const struct inode *source)
{
    return S_ISDIR(source->mode) ? DIRECTORY_BYTES : INODE_BYTES;
}

struct tree_writers pass_writers_or_none(const struct tree_writers *writers)
{
    return writers ? *writers : (struct tree_writers){.listed_ns = clock_wall_ns()};
}

void pass_end_watch(struct tree_copy *copy)
{
    change_watch_free(copy->watch);
    copy->watch = NULL;
    copy->watch_is_spent = false;
}

bool pass_has_reflinks(struct tree_copy *copy)
{
    if (copy->reflinks == REFLINKS_UNTRIED)
        copy->reflinks = tree_can_reflink_from(copy->options.source_fd, copy->options.target_fd)
                             ? REFLINKS_WORK
                             : REFLINKS_ABSENT;
    return copy->reflinks == REFLINKS_WORK;
}

int pass_stat_target(struct pass *pass, const char *name, struct inode *ret, struct err *err)
{
    int r = inode_stat(trail_top(&pass->target)->fd, name, ret);
    return r < 0 && r != -ENOENT ? fail(r, "look at the copy", err) : 0;
}

static void set_directory_complete(struct pass *pass, bool complete)
{
    struct place *place = pass->here;
    if (place->entry.complete == complete)
        return;
    place->entry.complete = complete;
    ledger_put(&pass->copy->ledger, place->target, &place->entry);
}

int pass_discard(struct pass *pass, const char *name, struct err *err)
{
    struct copy_control *control = pass->copy->options.control;
    int64_t freed_bytes = 0;
    set_directory_complete(pass, false);
    int r = tree_remove_counting(trail_top(&pass->target)->fd, name, control, &freed_bytes, err);
    if (!pass_has_reflinks(pass->copy))
        control->spent_bytes -= freed_bytes;
    return r < 0 ? err_wrap(err, "remove an outdated copy") : 0;
}

int pass_prepare_name(struct pass *pass, const struct inode *existing, struct err *err)
{
    struct copy_control *control = pass->copy->options.control;
    set_directory_complete(pass, false);
    pass->result.entries++;
    control->done_entries++;
    if (existing->mode)
        return pass_discard(pass, pass->walk.name, err);
    return copy_control_spend(control, pass_entry_cost(&pass->walk.inode), err);
}

static int discard_if_vanished(struct pass *pass, const char *name, struct err *err)
{
    int r = inode_stat(pass->walk.dir_fd, name, &(struct inode){0});
    if (r < 0 && r != -ENOENT)
        return fail(r, "look for vanished files", err);
    if (copy_control_check(pass->copy->options.control, err) < 0)
        return err_code(err);
    return r == -ENOENT ? pass_discard(pass, name, err) : 0;
}

static int discard_vanished(struct pass *pass, struct err *err)
{
    const struct walk_choice *chosen = trail_top(&pass->walk.trail)->choice;
    for (const struct walk_choice *each = chosen ? chosen->first_child : NULL; each;
         each = each->next)
        if (discard_if_vanished(pass, each->name, err) < 0)
            return err_code(err);
    auto_listing struct listing listing = {0};
    const char *name;
    int r = 0;
    while (!chosen && (r = listing_next(&listing, trail_top(&pass->target)->fd, &name)) > 0)
        if (discard_if_vanished(pass, name, err) < 0)
            return err_code(err);
    return r < 0 ? fail(r, "list the copy", err) : 0;
}

// Errors are ignored: linking to the previous copy only saves space, so the pass can do without it.
static void follow_in_previous(struct pass *pass)
{
    const struct tree_copy *copy = pass->copy;
    struct inode ignored;
    if (!pass->here && copy->options.previous_fd >= 0)
        trail_start(&pass->previous, copy->options.previous_fd, &ignored);
    else if (pass->here && pass->previous.count == pass->target.count)
        trail_push(&pass->previous, pass->walk.name, &ignored);
}

// Returns 1 if the directory had to be made.
static int follow_in_target(struct pass *pass, struct inode *ret, struct err *err)
{
    const char *name = pass->walk.name;
    if (!pass->here) {
        int r = trail_start(&pass->target, pass->copy->options.target_fd, ret);
        return r < 0 ? fail(r, "open the copy", err) : 0;
    }
    if (pass_stat_target(pass, name, ret, err) < 0)
        return err_code(err);
    bool missing = !S_ISDIR(ret->mode);
    if (missing && pass_prepare_name(pass, ret, err) < 0)
        return err_code(err);
    if (missing && mkdirat(trail_top(&pass->target)->fd, name, 0700) < 0)
        return err_sys(err, "make the directory");
    int r = trail_push(&pass->target, name, ret);
    return r < 0 ? fail(r, "open the copy", err) : missing;
}

static int enter(struct pass *pass, struct err *err)
{
    struct ledger *ledger = &pass->copy->ledger;
    const struct inode *source = &pass->walk.inode;
    struct inode target;
    follow_in_previous(pass);
    int made = follow_in_target(pass, &target, err);
    if (made < 0)
        return made;
    if (made)
        walk_choose_all(&pass->walk);
    const struct ledger_entry earlier = ledger_get(ledger, target.number);
    bool current = !made && ledger_is_current(ledger, target.number, source, &pass->writers);
    struct place *place = xmalloc(sizeof *place);
    *place = (struct place){
        .parent = pass->here,
        .source = *source,
        .target = target.number,
        .entry = current ? earlier : ledger_open(ledger, target.number, source, &pass->writers),
        .was_empty = made || !earlier.source,
    };
    pass->here = place;
    return current || made ? 0 : discard_vanished(pass, err);
}

static void leave_place(struct pass *pass)
{
    auto_free struct place *left = pass->here;
    pass->here = left->parent;
}

// A directory's metadata comes last: making names in it changes its times, and they would inherit
// its default ACL. `source_fd` is negative if the source has moved away.
static int finish_directory(struct pass *pass, int source_fd, struct err *err)
{
    struct place *place = pass->here;
    if (!place->entry.complete &&
        metadata_copy(source_fd, &place->source, trail_top(&pass->target)->fd,
                      pass->copy->options.drop_selinux_labels, err) < 0)
        return err_code(err);
    set_directory_complete(pass, source_fd >= 0);
    leave_place(pass);
    if (pass->previous.count == pass->target.count)
        trail_pop(&pass->previous, NULL);
    int r = trail_pop(&pass->target, NULL);
    return r < 0 ? fail(r, "return to the copy's parent directory", err) : 0;
}

int pass_check_step(const struct walk *walk, struct err *err)
{
    if (walk->step == WALK_MOUNT)
        return err_set(err, -EXDEV, "something is mounted on %s and hides its contents; unmount it",
                       walk_path(walk).text);
    if (walk->step == WALK_ENTER && walk->trail.count > 1 &&
        inode_is_subvolume(walk->dir_fd, &walk->inode))
        return err_set(err, -EXDEV,
                       "%s is a nested btrfs subvolume; replace it with a plain directory",
                       walk_path(walk).text);
    return 0;
}

// With a note lost, the pass could part hard links or join separate files.
static int check_notes(struct pass *pass, struct err *err)
{
    if (notes_check(&pass->first_names, err) < 0 || notes_check(&pass->paths.notes, err) < 0)
        return err_code(err);
    return ledger_check(&pass->copy->ledger, err);
}

static int follow_walk(struct pass *pass, struct err *err)
{
    struct walk *walk = &pass->walk;
    int step;
    while ((step = walk_next(walk, err)) > 0) {
        if (pass_check_step(walk, err) < 0)
            return err_code(err);
        if (step == WALK_FILE && walk->root_choice && walk->inode.links > 1 &&
            !change_watch_has_all_names(pass->copy->watch, walk->inode.number))
            return PASS_MUST_SEE_ALL;
        int r = copy_control_check(pass->copy->options.control, err);
        if (r == 0 && step == WALK_ENTER)
            r = enter(pass, err);
        else if (r == 0 && step == WALK_LEAVE)
            r = finish_directory(pass, walk->dir_fd, err);
        else if (r == 0)
            r = pass_file(pass, err);
        if (r < 0 || check_notes(pass, err) < 0)
            return err_wrap(err, "copy %s", walk_path(walk).text);
    }
    return step;
}

int pass_run(struct tree_copy *copy, const struct tree_writers *writers,
             const struct walk_choice *choice, struct tree_pass *ret, struct err *err)
{
    int scratch_fd = copy->options.scratch_fd;
    struct pass pass = {.copy = copy,
                        .writers = *writers,
                        .walk = walk_start(copy->options.source_fd),
                        .first_names = NOTES_OF(struct first_name, scratch_fd, FIRST_NAMES_KIB),
                        .paths = path_log_new(scratch_fd),
                        .workers = copy_workers_new(&copy->options, &copy->ledger)};
    pass.walk.root_choice = choice;
    int r = follow_walk(&pass, err);
    pass.result.disturbed = pass.walk.disturbed;
    pass.result.was_partial = choice != NULL;
    r = copy_workers_finish(pass.workers, r, &pass.result.disturbed, err);
    *ret = pass.result;
    while (pass.here)
        leave_place(&pass);
    walk_free(&pass.walk);
    trail_free(&pass.target);
    trail_free(&pass.previous);
    notes_free(&pass.first_names);
    notes_free(&pass.paths.notes);
    return r;
}
