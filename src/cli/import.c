// orlop volume import
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/str.h"
#include "cli/intake.h"
#include "codec/quantity.h"
#include "kube/name.h"
#include "tree/tar.h"
#include "tree/usage.h"

enum { NEWEST_FORMAT = 1, POLL_MS = 200, MOST_POLLS = 150 };

// Another program's archive has no manifest. What has been read is kept in `head` for the daemon.
static int read_manifest(int fd, struct buf *head, struct arena *arena, struct json **ret,
                         struct err *err)
{
    struct copy_control control = {0};
    auto_gzip struct gzip in = {.fd = fd, .control = &control, .seen = head};
    const char *comment;
    if (tar_read_comment(&in, arena, &comment, err) < 0)
        return err_code(err);
    if (!comment || json_parse(arena, comment, strlen(comment), ret, err) < 0 ||
        !json_member(*ret, "orlop"))
        *ret = NULL;
    if (json_get_int(*ret, "orlop", 0) > NEWEST_FORMAT)
        return err_set(err, -EINVAL, "the archive needs a newer Orlop; tar can still extract it");
    return 0;
}

static int describe_source(struct intake *intake, int fd, struct buf *head,
                           struct prebinding *binding, struct err *err)
{
    struct arena *arena = &intake->arena;
    struct record *volume = &binding->volume;
    struct json *manifest = NULL;
    struct tree_usage usage = {0};
    if ((head ? read_manifest(fd, head, arena, &manifest, err)
              : tree_measure(fd, NULL, &usage, err)) < 0)
        return err_code(err);
    const char *named = kube_key(arena, json_get_string(manifest, "claim.namespace"),
                                 json_get_string(manifest, "claim.name"));
    if (!volume->owner.name && !named)
        return err_set(err, -EINVAL, "it names no claim; add NAMESPACE/CLAIM to the command");
    if (!volume->owner.name && intake_parse_claim(arena, named, &volume->owner, err) < 0)
        return err_code(err);
    volume->owner.class_name = json_get_string(manifest, "class");
    volume->bytes = json_get_int(manifest, "bytes", 0);
    volume->block |= json_get_bool(manifest, "block");
    binding->metadata = json_build(arena, "{labels: %p}", json_get(manifest, "claim.labels"));
    binding->access_modes = json_get_strings(arena, manifest, "claim.accessModes");
    // Some filesystems count no blocks for an empty folder.
    return intake_plan(intake, volume,
                       json_get_int(manifest, "usedBytes", head ? 0 : usage.bytes + !usage.bytes),
                       err);
}

// A new volume is busy for as long as the daemon measures it.
static bool erase_volume(struct intake *intake, const char *id)
{
    struct json *params = json_build(&intake->arena, "{name: %s}", id), *reply;
    struct err ignored;
    int r = -EBUSY;
    for (int polls = 0; r == -EBUSY && polls < MOST_POLLS; polls++) {
        uv_sleep(polls ? POLL_MS : 0);
        r = remote_call(intake->socket, "volume.delete", params, &intake->arena, &reply, &ignored);
    }
    return r == 0;
}

// What came through a pipe, or from a file that has been deleted since, may have no other copy.
static bool can_be_read_again(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && status.st_nlink > 0 &&
           (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode));
}

static int bind_volume(struct intake *intake, int source_fd, const struct prebinding *binding,
                       struct err *err)
{
    const char *id = binding->volume.id;
    struct json *claim;
    int r = prebind_claim(&intake->api, binding, &claim, err);
    // After any other failure, the claim may have been made.
    bool is_refused = r == -EEXIST || r == -EACCES || r == -EINVAL || r == -ENOENT;
    if (is_refused && can_be_read_again(source_fd) && erase_volume(intake, id))
        return err_set(err, r, "%.400s; nothing was imported", err->msg);
    if (is_refused)
        return err_set(err, r,
                       "%.280s. The data is kept as an orphan: run `orlop volume adopt %s --claim "
                       "NAMESPACE/CLAIM`, or `orlop volume delete %s`",
                       err->msg, id, id);
    if (r < 0 || prebind(&intake->api, binding, err) < 0 ||
        prebind_await(&intake->api, binding, intake->timeout_ms, err) < 0)
        return err_set(err, err_code(err),
                       "%.380s. The data is safe: `orlop volume adopt %s` carries on", err->msg,
                       id);
    return 0;
}

static int import(struct intake *intake, const char *path, struct prebinding *binding,
                  struct err *err)
{
    auto_close int fd = str_eq(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return err_sys(err, "open it");
    if (isatty(fd))
        return err_set(err, -EINVAL, "that is a terminal; pipe an archive in, or name a file");
    auto_buf struct buf head = {0};
    bool is_archive = !S_ISDIR(status.st_mode);
    if (describe_source(intake, fd, is_archive ? &head : NULL, binding, err) < 0)
        return err_code(err);
    int r = prebind_rehearse_claim(&intake->api, binding, err);
    if (r == -EEXIST)
        return err_set(err, r, "%s; give another NAMESPACE/CLAIM, or delete that claim", err->msg);
    const struct relay archive = {.fd = fd, .to_daemon = true, .head = &head};
    if (r < 0 || prebind_rehearse_pv(&intake->api, binding, err) < 0 ||
        intake_copy(intake, is_archive ? &archive : NULL, fd, binding, err) < 0)
        return err_code(err);
    return bind_volume(intake, fd, binding, err);
}

static void show(const struct json *result, struct arena *arena)
{
    (void)arena;
    printf("Claim %s/%s is bound to volume %s, of %s.\n",
           json_get_string(result, "claim.namespace"), json_get_string(result, "claim.name"),
           json_get_string(result, "id"), quantity_human(json_get_int(result, "bytes", 0)).text);
}

static enum exit_status run_import(const struct invocation *invocation)
{
    auto_intake struct intake intake = {0};
    const char *const *operands = command_operands(invocation);
    struct prebinding binding = {.volume.block = flag_value(invocation, "block") != NULL,
                                 .waiting_claim = WAITING_CLAIM_REFUSED};
    struct err err;
    if (intake_open(&intake, invocation, &err) < 0 ||
        (operands[1] &&
         intake_parse_claim(&intake.arena, operands[1], &binding.volume.owner, &err) < 0))
        return command_fail(EXIT_USAGE, "%s", err.msg);
    if (import(&intake, operands[0], &binding, &err) < 0)
        return command_fail(EXIT_FAILED, "%s: %s",
                            str_eq(operands[0], "-") ? "standard input" : operands[0], err.msg);
    remote_print(invocation, intake_result(&intake.arena, &binding.volume), show);
    return EXIT_DONE;
}

const struct command volume_import_command = {
    .name = "volume import",
    .summary = "make a claim from an archive or a folder",
    .description =
        "Makes a bound claim on this node. SOURCE is a tar or tar.gz file, - for standard\n"
        "input, or a folder. Orlop's own archives carry the claim's name, size, class\n"
        "and labels. No existing claim is touched.",
    .flags = (const struct flag[]){{"block", 0, NULL, "the archive's one file is a raw disk"},
                                   INTAKE_FLAGS,
                                   {0}},
    .run = run_import,
    .operands = "SOURCE [NAMESPACE/CLAIM]",
    .fewest_operands = 1,
    .most_operands = 2,
};
