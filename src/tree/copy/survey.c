// The walks that write nothing: they find what a pass would have to do.
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "tree/copy/pass.h"
#include "tree/inode_table.h"

enum { COPIES_MEMORY_KIB = 128 };

struct survey {
    struct tree_copy *copy;
    struct tree_writers writers;
    bool is_preview;
    struct walk walk;
    struct trail target; // shorter than the walk's trail below a directory that the copy lacks
    struct inode_table counted;
    struct notes copies; // of the source's files that have several names: the number in the target
};

// Looks up the walk's current name in the target, and follows it in and out of directories. Returns
// 0 for no such inode.
static ino_t follow(struct survey *survey)
{
    const struct walk *walk = &survey->walk;
    struct trail *target = &survey->target;
    struct inode found = {0};
    size_t depth = walk->trail.count;
    if (walk->step == WALK_ENTER && depth == 1)
        trail_start(target, survey->copy->options.target_fd, &found);
    else if (walk->step == WALK_ENTER && target->count == depth - 1)
        trail_push(target, walk->name, &found);
    else if (walk->step == WALK_FILE && target->count == depth)
        inode_stat(trail_top(target)->fd, walk->name, &found);
    else if (walk->step == WALK_LEAVE && target->count > depth)
        trail_pop(target, NULL);
    return found.number;
}

// The walk meets only the names that the source has. Those that it has lost are in the copy alone.
static int note_vanished(struct survey *survey, struct err *err)
{
    const struct walk *walk = &survey->walk;
    auto_listing struct listing listing = {0};
    const char *name;
    int r;
    while ((r = listing_next(&listing, trail_top(&survey->target)->fd, &name)) > 0) {
        if (copy_control_check(survey->copy->options.control, err) < 0)
            return err_code(err);
        if (inode_stat(walk->dir_fd, name, &(struct inode){0}) < 0)
            change_watch_note_name(survey->copy->watch, walk->inode.number, name);
    }
    return r < 0 ? err_set(err, r, "list the copy of %s: %s", walk_path(walk).text, strerror(-r))
                 : 0;
}

static int tell_watch_of_change(struct survey *survey, bool is_in_copy, struct err *err)
{
    const struct walk *walk = &survey->walk;
    struct change_watch *watch = survey->copy->watch;
    // A new directory is one choice, however much it holds.
    if (walk->step == WALK_ENTER && !is_in_copy && walk->trail.count > 1)
        change_watch_note_name(watch, (trail_top(&walk->trail) - 1)->number, walk->name);
    change_watch_note_inode(watch, walk->inode.number);
    return walk->step == WALK_ENTER && is_in_copy ? note_vanished(survey, err) : 0;
}

static void count_change(struct survey *survey, struct tree_changes *changes)
{
    const struct inode *source = &survey->walk.inode;
    changes->entries++;
    changes->settles_in_ms = MAX(changes->settles_in_ms, ledger_settles_in_ms(source));
    if (S_ISREG(source->mode) && inode_table_is_first(&survey->counted, source))
        changes->bytes += MIN(source->size, source->allocated_bytes);
}

// A pass that missed one name of a file, as under a rename, has copied the other by itself.
static bool has_parted_names(struct survey *survey, ino_t target)
{
    const struct inode *source = &survey->walk.inode;
    if (survey->walk.step != WALK_FILE || source->links < 2)
        return false;
    ino_t earlier;
    notes_get(&survey->copies, source->number, &earlier);
    notes_put(&survey->copies, source->number, &target);
    return survey->copies.error || (earlier && earlier != target);
}

static bool is_current(struct survey *survey, ino_t target)
{
    const struct inode *source = &survey->walk.inode;
    if (survey->is_preview)
        return ledger_is_settled(source, &survey->writers);
    return ledger_is_current(&survey->copy->ledger, target, source, &survey->writers) &&
           !has_parted_names(survey, target);
}

static int walk_source(struct survey *survey, struct tree_changes *ret, struct err *err)
{
    struct tree_copy *copy = survey->copy;
    struct walk *walk = &survey->walk;
    int step;
    while ((step = walk_next(walk, err)) > 0) {
        if (copy_control_check(copy->options.control, err) < 0 || pass_check_step(walk, err) < 0)
            return err_code(err);
        const struct inode *source = &walk->inode;
        ino_t number = survey->is_preview ? 0 : follow(survey);
        if (step == WALK_LEAVE)
            continue;
        ret->most_bytes += pass_entry_cost(source) + source->allocated_bytes;
        if (copy->watch)
            change_watch_add(copy->watch, walk);
        if (is_current(survey, number))
            continue;
        count_change(survey, ret);
        if (copy->watch && tell_watch_of_change(survey, number != 0, err) < 0)
            return err_code(err);
    }
    return step;
}

static int run_survey(struct tree_copy *copy, const struct tree_writers *writers, bool is_preview,
                      struct tree_changes *ret, struct err *err)
{
    const struct tree_copy_options *options = &copy->options;
    struct survey survey = {.copy = copy,
                            .writers = pass_writers_or_none(writers),
                            .is_preview = is_preview,
                            .copies = NOTES_OF(ino_t, options->scratch_fd, COPIES_MEMORY_KIB),
                            .walk = walk_start(options->source_fd)};
    pass_end_watch(copy);
    if (!is_preview && copy->last_pass_finished && options->watch_from_entries &&
        copy->made_entries >= options->watch_from_entries)
        copy->watch = change_watch_new(options->source_fd, options->scratch_fd);

    int64_t started_ms = clock_steady_ms();
    *ret = (struct tree_changes){0};
    int r = walk_source(&survey, ret, err);
    if (copy->watch && (r < 0 || !change_watch_collect(copy->watch)))
        pass_end_watch(copy);
    ret->quiet = copy->last_pass_finished && ret->entries == 0 && !survey.walk.disturbed;
    ret->effort = ret->bytes + ret->entries * ENTRY_EFFORT;
    ret->walk_ms = copy->watch ? 0 : clock_steady_ms() - started_ms;
    ret->estimated_ms = ret->walk_ms + ret->effort / (copy->past_effort / copy->past_ms + 1);
    walk_free(&survey.walk);
    trail_free(&survey.target);
    inode_table_free(&survey.counted);
    notes_free(&survey.copies);
    return r;
}

// Why `quiet` proves the copy exact: each inode was unchanged from when it was copied until this
// walk visited it. All those intervals include the moment between the last pass and this walk, so
// the copy equals the source at that moment.
int tree_copy_find_changes(struct tree_copy *copy, const struct tree_writers *writers,
                           struct tree_changes *ret, struct err *err)
{
    return run_survey(copy, writers, false, ret, err);
}

int tree_copy_preview(struct tree_copy *copy, const struct tree_writers *writers,
                      struct tree_changes *ret, struct err *err)
{
    return run_survey(copy, writers, true, ret, err);
}
