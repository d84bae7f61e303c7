// orlop volume import
#include <stdio.h>

#include "base/str.h"
#include "cli/import_request.h"
#include "cli/import_source.h"
#include "codec/quantity.h"
#include "kube/name.h"
#include "model/claim_description.h"
#include "store/access_modes.h"

enum { MEASURING_MS = 30000 };

static int describe_volume(struct import_request *request, struct import_source *source,
                           struct prebinding *binding, struct err *err)
{
    struct arena *arena = &request->arena;
    struct record *volume = &binding->volume;
    const struct json *manifest = source->manifest, *old = json_member(manifest, "claim");
    const char *named =
        kube_key(arena, json_get_string(old, "namespace"), json_get_string(old, "name"));
    if (!volume->owner.name && !named)
        return err_set(err, -EINVAL, "it names no claim; add NAMESPACE/CLAIM to the command");
    if (!volume->owner.name && import_request_parse_claim(arena, named, &volume->owner, err) < 0)
        return err_code(err);
    volume->owner.class_name = json_get_string(manifest, "class");
    volume->bytes = json_get_int(manifest, "bytes", 0);
    volume->block |= json_get_bool(manifest, "block");
    binding->metadata = json_build(
        arena, "{labels: %p, annotations: %p}", json_get(old, "labels"),
        claim_annotations_for_copy(arena, volume->owner.namespace, volume->owner.name, old));
    volume->owner.access_modes = access_modes_parse(json_get_strings(arena, old, "accessModes"));
    struct footprint files;
    if (import_source_measure(source, !request->asked_bytes && !volume->block, &files, err) < 0)
        return err_code(err);
    return import_request_set_class_and_size(request, volume, files, err);
}

// Retries on EBUSY, which the daemon returns while it measures the new volume.
static bool erase_volume(struct import_request *request, const char *id)
{
    struct json *params = json_build(&request->arena, "{name: %s}", id), *reply;
    struct err ignored;
    struct kube_wait wait = kube_wait_for(MEASURING_MS);
    int r;
    do
        r = remote_call(request->socket, "volume.delete", params, &request->arena, &reply,
                        &ignored);
    while (r == -EBUSY && kube_wait_pause(&wait));
    return r == 0;
}

static int bind_volume(struct import_request *request, const struct import_source *source,
                       const struct prebinding *binding, struct err *err)
{
    const char *id = binding->volume.id;
    int r = prebind_claim(&request->api, binding, err);
    // After any other failure, the claim may have been made.
    bool is_refused = r == -EEXIST || r == -EACCES || r == -EINVAL || r == -ENOENT;
    if (is_refused && import_source_is_still_there(source) && erase_volume(request, id))
        return err_set(err, r, "%.400s; nothing was imported", err->msg);
    if (is_refused)
        return err_set(err, r,
                       "%.280s. The data is kept as an orphan: run `orlop volume adopt %s --claim "
                       "NAMESPACE/CLAIM`, or `orlop volume delete %s`",
                       err->msg, id, id);
    if (r < 0 || prebind(&request->api, binding, err) < 0 ||
        prebind_await(&request->api, binding, request->timeout_ms, err) < 0)
        return err_set(err, err_code(err),
                       "%.380s. The data is safe: `orlop volume adopt %s` carries on", err->msg,
                       id);
    return 0;
}

static int import(struct import_request *request, struct import_source *source,
                  struct prebinding *binding, struct err *err)
{
    if (describe_volume(request, source, binding, err) < 0)
        return err_code(err);
    int r = prebind_rehearse_claim(&request->api, binding, err);
    if (r == -EEXIST)
        return err_set(err, r,
                       "%s; import under another NAMESPACE/CLAIM, and delete the old claim only "
                       "once you have checked the new one",
                       err->msg);
    const struct relay archive = {
        .to_daemon = true, .source = source->archive, .head = &source->head};
    if (r < 0 || prebind_rehearse_pv(&request->api, binding, err) < 0 ||
        import_request_copy(request, source->archive ? &archive : NULL, source->fd, binding, err) <
            0)
        return err_code(err);
    return bind_volume(request, source, binding, err);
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
    auto_import_request struct import_request request = {0};
    const char *const *operands = command_operands(invocation);
    struct prebinding binding = {.volume.block = flag_value(invocation, "block") != NULL,
                                 .rules.waiting_claim = WAITING_CLAIM_REFUSED};
    struct err err;
    if (import_request_open(&request, invocation, &err) < 0 ||
        (operands[1] &&
         import_request_parse_claim(&request.arena, operands[1], &binding.volume.owner, &err) < 0))
        return command_fail(EXIT_USAGE, "%s", err.msg);
    auto_import_source struct import_source source = {.fd = -1};
    if (import_source_open(&source, operands[0], &request.arena, &err) < 0 ||
        import(&request, &source, &binding, &err) < 0)
        return command_fail(EXIT_FAILED, "%s: %s",
                            str_eq(operands[0], "-") ? "standard input" : operands[0], err.msg);
    struct json *result = import_request_result(&request.arena, &binding.volume);
    if (json_get_bool(source.manifest, "claim.annotationsOmitted")) {
        json_set(result, "annotationsOmitted", json_build(&request.arena, "true"));
        fputs("orlop: warning: some of the old claim's annotations were too large for the archive; "
              "apply the claim's manifest again to get them back\n",
              stderr);
    }
    remote_print(invocation, result, show);
    return EXIT_DONE;
}

const struct command volume_import_command = {
    .name = "volume import",
    .summary = "make a claim from an archive or a directory",
    .description =
        "Makes a bound claim on this node. SOURCE is a tar file, plain or with gzip, zstd, xz\n"
        "or bzip2, - for standard input, or a directory. Orlop's own archives carry the claim's\n"
        "name, size, class, labels and annotations. No existing claim is touched.",
    .flags = (const struct flag[]){{"block", 0, NULL, "the archive's one file is a raw disk"},
                                   IMPORT_REQUEST_FLAGS,
                                   {0}},
    .run = run_import,
    .operands = "SOURCE [NAMESPACE/CLAIM]",
    .fewest_operands = 1,
    .most_operands = 2,
};
