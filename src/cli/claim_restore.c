#include "cli/claim_restore.h"

#include <sys/param.h>
#include <sys/statvfs.h>

#include "backup/contents.h"
#include "backup/loan.h"
#include "backup/volume_source.h"
#include "base/file.h"
#include "base/str.h"
#include "codec/quantity.h"
#include "kube/name.h"
#include "model/claim_description.h"
#include "restic/extract.h"
#include "restic/target/pace.h"
#include "store/access_modes.h"

enum { SLACK_BYTES = 1024 * 1024 };

// The start of the id of any volume that is a restore of this backup as this claim.
static const char *volume_prefix(const struct claim_restore *restore)
{
    struct arena *arena = &restore->request->arena;
    const char *both = str_join(arena, digest_hex(&restore->backup->tree).text, restore->key, NULL);
    return arena_printf(arena, RESTORED_PREFIX "%.16s-", sha256_hex_of_text(both).text);
}

static const char *class_path(struct arena *arena, const char *name)
{
    return kube_path(arena, "storage.k8s.io/v1", "storageclasses", NULL, name);
}

static const char *recovery_of(const struct json *claim)
{
    return json_string(json_member(json_get(claim, "metadata.annotations"), RECOVERY_ANNOTATION));
}

static int judge_existing_claim(struct claim_restore *restore, struct err *err)
{
    const struct json *claim = restore->claim;
    const char *volume = str_or(json_get_string(claim, "spec.volumeName"), NULL);
    if (json_get(claim, "metadata.deletionTimestamp"))
        return err_set(err, -EEXIST, "the claim is being deleted; try again when it has gone");
    if (volume && !str_after(volume, volume_prefix(restore)))
        return err_set(
            err, -EEXIST,
            "the claim has a volume, which a restore never replaces; stop its pods and delete "
            "the claim, or restore beside it with --claim");
    if (str_eq(json_get_string(claim, "status.phase"), "Bound")) {
        // An earlier run may have ended before it could lift its hold.
        restore->action = str_eq(recovery_of(claim), RECOVERY_ADOPT) ? RESTORE_FILL : RESTORE_DONE;
        restore->binding.volume.id = volume;
        return 0;
    }
    if (str_eq(recovery_of(claim), RECOVERY_START_EMPTY))
        return err_set(err, -EEXIST,
                       "the claim asks to start empty; remove its annotation " RECOVERY_ANNOTATION);
    if (restore->binding.volume.block != str_eq(json_get_string(claim, "spec.volumeMode"), "Block"))
        return err_set(err, -EEXIST,
                       "the claim has another volumeMode than the backup; delete the claim");
    restore->action = RESTORE_FILL;
    return 0;
}

// What the node has itself is newer than any backup, even if it began as a restore of this one.
static int refuse_lost_volume(const struct claim_restore *restore, struct err *err)
{
    JSON_FOREACH (claim, json_member(restore->session->plan, "claims"))
        if (json_get_bool(claim, "lost") && str_eq(json_get_string(claim, "claim"), restore->key))
            return err_set(
                err, -EEXIST,
                "this node still has the claim's volume, which the cluster has forgotten; get "
                "it back with `orlop volume adopt %s`, or restore beside it with --claim",
                json_get_string(claim, "volume"));
    return 0;
}

static void describe_volume(struct claim_restore *restore)
{
    struct arena *arena = &restore->request->arena;
    const struct json *description = restore->description, *old = json_member(description, "claim");
    struct record *volume = &restore->binding.volume;
    volume->block = json_get_bool(description, "block");
    volume->bytes = json_get_int(description, volume->block ? "diskBytes" : "bytes", 0);
    volume->owner.class_name = json_get_string(description, "class");
    volume->owner.access_modes = access_modes_parse(json_get_strings(arena, old, "accessModes"));
    // Kubernetes would refuse the old manifest if the claim asked for more than that does.
    int64_t requested = json_get_int(old, "requestedBytes", json_get_int(description, "bytes", 0));
    restore->binding.requested_bytes = restore->request->asked_bytes ? 0 : MAX(requested, 0);
    restore->binding.metadata = json_build(
        arena, "{labels: %p, annotations: %p}", json_member(old, "labels"),
        claim_annotations_for_copy(arena, volume->owner.namespace, volume->owner.name, old));
}

// A pending claim keeps its class. Only the backup's own class is ever made.
static int choose_class(struct claim_restore *restore, struct err *err)
{
    struct import_request *request = restore->request;
    struct record *volume = &restore->binding.volume;
    const char *saved = volume->owner.class_name;
    const char *pending = json_get_string(restore->claim, "spec.storageClassName");
    if (!str_empty(pending) && request->class_name && !str_eq(pending, request->class_name))
        return err_set(err, -EINVAL,
                       "the claim is pending with class %.200s; leave out --class, or delete it",
                       pending);
    const char *name = volume->owner.class_name =
        str_or(pending,
               str_or(request->class_name, str_or(saved, volume->block ? "orlop-image" : "orlop")));
    struct json *class = NULL;
    if (kube_is_name(name) &&
        kube_sync_find(&request->api, class_path(&request->arena, name), &class, err) < 0)
        return err_code(err);
    restore->makes_class = !class && kube_is_name(name) && str_eq(name, saved);
    if (restore->makes_class || str_eq(json_get_string(class, "provisioner"), HOSTPATH_DRIVER))
        return 0;
    // Another driver's claim is not Orlop's to hold.
    if (class && !str_empty(pending))
        restore->claim = NULL;
    return err_set(err, -EINVAL, "Orlop has no StorageClass %.260s here; %s", name,
                   str_empty(pending) ? "name one with --class"
                                      : "make it, or delete the pending claim");
}

int claim_restore_plan(struct claim_restore *restore, struct err *err)
{
    struct import_request *request = restore->request;
    struct arena *arena = &request->arena;
    struct record_owner *owner = &restore->binding.volume.owner;
    struct json *namespace;
    restore->action = RESTORE_CREATE;
    restore->binding = (struct prebinding){.rules.waiting_claim = WAITING_CLAIM_TAKES};
    // A claim that has been found will be held. Beside a lost volume, that would ask to adopt it.
    if (import_request_parse_claim(arena, restore->key, owner, err) < 0 ||
        refuse_lost_volume(restore, err) < 0 ||
        kube_sync_find(&request->api, prebind_claim_path(arena, owner), &restore->claim, err) < 0 ||
        (!restore->description &&
         contents_read_description(&restore->session->repository, restore->backup, arena,
                                   &restore->description, err) < 0))
        return err_code(err);
    describe_volume(restore);
    if (restore->claim && judge_existing_claim(restore, err) < 0)
        return err_code(err);
    if (restore->binding.volume.id)
        return 0;
    if (choose_class(restore, err) < 0 ||
        kube_sync_find(&request->api, kube_path(arena, "v1", "namespaces", NULL, owner->namespace),
                       &namespace, err) < 0)
        return err_code(err);
    restore->makes_namespace = !namespace;
    return 0;
}

static int set_recovery(struct claim_restore *restore, const char *value, struct err *err)
{
    struct arena *arena = &restore->request->arena;
    const struct json *patch =
        json_build(arena, "{metadata: {annotations: {%s: %p}}}", RECOVERY_ANNOTATION,
                   value ? json_build(arena, "%s", value) : json_new(arena, JSON_NULL));
    return kube_sync_call(&restore->request->api, "PATCH",
                          prebind_claim_path(arena, &restore->binding.volume.owner), patch, NULL,
                          err);
}

int claim_restore_hold(struct claim_restore *restore, struct err *err)
{
    if (!restore->claim || recovery_of(restore->claim) ||
        json_get(restore->claim, "spec.volumeName"))
        return 0;
    int r = set_recovery(restore, RECOVERY_ADOPT, err);
    return r < 0 && r != -ENOENT ? err_wrap(err, "hold the pending claim %s", restore->key) : 0;
}

// Of the backup it takes only what says how volumes are made and looked after. A class that the
// node had never seen follows from the volume's type.
static struct json *class_body(const struct claim_restore *restore)
{
    struct arena *arena = &restore->request->arena;
    const struct json *description = restore->description,
                      *spec = json_member(description, "classSpec");
    const struct json *parameters =
        spec ? json_member(spec, "parameters")
             : json_build(arena, "{type: %s, 'csi.storage.k8s.io/fstype': %s}",
                          json_get_string(description, "type"),
                          json_get_string(description, "fsType"));
    return json_build(arena,
                      "{apiVersion: 'storage.k8s.io/v1', kind: StorageClass, metadata: {name: %s, "
                      "annotations: %p}, "
                      "provisioner: %s, parameters: %p, mountOptions: %p, reclaimPolicy: %s, "
                      "volumeBindingMode: %s, "
                      "allowVolumeExpansion: %d}",
                      restore->binding.volume.owner.class_name,
                      class_annotations_to_keep(arena, json_member(spec, "annotations")),
                      HOSTPATH_DRIVER, parameters, json_member(spec, "mountOptions"),
                      str_or(json_get_string(spec, "reclaimPolicy"), "Retain"),
                      str_or(json_get_string(spec, "volumeBindingMode"), "WaitForFirstConsumer"),
                      !spec || json_get_bool(spec, "allowVolumeExpansion"));
}

// A conflict means that somebody else has just made it.
static int make_surroundings(const struct claim_restore *restore, struct err *err)
{
    struct kube_sync *api = &restore->request->api;
    const struct record_owner *owner = &restore->binding.volume.owner;
    int r = 0;
    if (restore->makes_namespace)
        r = kube_sync_call(api, "POST", kube_path(api->arena, "v1", "namespaces", NULL, NULL),
                           json_build(api->arena,
                                      "{apiVersion: v1, kind: Namespace, metadata: {name: %s}}",
                                      owner->namespace),
                           NULL, err);
    if (r < 0 && r != -ESTALE)
        return err_wrap(err, "make namespace %s", owner->namespace);
    r = restore->makes_class ? kube_sync_call(api, "POST", class_path(api->arena, NULL),
                                              class_body(restore), NULL, err)
                             : 0;
    return r < 0 && r != -ESTALE ? err_wrap(err, "make StorageClass %s", owner->class_name) : 0;
}

// Orlop's own backups say what their files take.
static int measure(struct claim_restore *restore, const struct tree_node *root,
                   struct footprint *ret, struct err *err)
{
    const struct backup *backup = restore->backup;
    struct statvfs disk = {0};
    fstatvfs(restore->session->store_fd, &disk);
    struct extraction count = {&restore->session->repository,
                               .most_bytes = (int64_t)(disk.f_blocks * disk.f_frsize)};
    JSON_FOREACH (pool, json_member(restore->session->plan, "pools"))
        count.most_bytes = MAX(count.most_bytes, json_get_int(pool, "totalBytes", 0));
    pace_begin_phase("measuring", 0);
    int r = backup->claim ? 0 : extract_directory(&count, root, -1, err);
    *ret = backup->claim ? (struct footprint){MAX(backup->used_bytes, 0), MAX(backup->inodes, 0)}
                         : count.taken;
    return r;
}

static int size_volume(struct claim_restore *restore, struct footprint files, struct err *err)
{
    struct import_request *request = restore->request;
    struct record *volume = &restore->binding.volume;
    int64_t disk_bytes = volume->block ? volume->bytes : 0, pending_bytes = 0;
    const char *asked = json_get_string(restore->claim, "spec.resources.requests.storage");
    if (asked)
        quantity_parse(asked, &pending_bytes);
    if (request->asked_bytes && request->asked_bytes < MAX(disk_bytes, pending_bytes))
        return err_set(err, -ERANGE, "the %s has %s; pass a larger --size",
                       pending_bytes ? "claim" : "disk",
                       quantity_format(MAX(disk_bytes, pending_bytes)).text);
    volume->bytes = MAX(volume->bytes, pending_bytes);
    // Even a backup without files gets a size.
    files.bytes += volume->bytes <= 0;
    return import_request_set_class_and_size(request, volume,
                                             volume->block ? (struct footprint){0} : files, err);
}

static int fill(struct claim_restore *restore, const struct tree_node *root, int fd,
                int64_t budget_bytes, struct err *err)
{
    const struct record *volume = &restore->binding.volume;
    struct extraction extraction = {&restore->session->repository, .most_bytes = volume->bytes};
    if (volume->block)
        return extract_disk(&extraction, root, fd, err);
    // The files were measured by another method, and a quota or the image is the real limit.
    extraction.most_bytes =
        MIN(MIN(volume->bytes, INT64_MAX / 2) / 8 * 9 + SLACK_BYTES, budget_bytes);
    int r = extract_directory(&extraction, root, fd, err);
    if (r == -ENOSPC || r == -EDQUOT || r == -ERANGE)
        return err_set(err, r, "%.400s; free some space, or pass a larger --size", err->msg);
    return r;
}

// If an earlier run has made the volume, the daemon lends nothing and answers with that one.
static int make_volume(struct claim_restore *restore, const struct tree_node *root, int64_t bytes,
                       struct err *err)
{
    struct import_request *request = restore->request;
    struct prebinding *binding = &restore->binding;
    struct json *made;
    struct loan loan;
    json_set(request->params, "idPrefix",
             json_build(&request->arena, "%s",
                        str_or(json_get_string(restore->claim, "spec.volumeName"),
                               volume_prefix(restore))));
    json_set(request->params, "eraseOthers",
             json_build(&request->arena, "%d", restore->may_erase_others));
    kube_sync_close(&request->api);
    pace_begin_phase("restoring", bytes);
    if (loan_begin(&loan, restore->session, "volume.restore", request->params, err) < 0)
        return err_code(err);
    int fds[FD_PASSING_MOST];
    int64_t budget_bytes;
    int r = loan_receive(&loan, fds, &budget_bytes, err);
    bool was_lent = r > 0;
    if (was_lent) {
        r = fill(restore, root, fds[0], budget_bytes, err);
        fd_close(&fds[0]);
    }
    r = loan_end(&loan, r, &made, err);
    if (r == -ENOSPC && !was_lent)
        return err_set(err, r, "%.350s.%s%s", err->msg,
                       binding->volume.block ? "" : " A smaller --size may fit.",
                       json_get_bool(restore->session->plan, "hasKeptItems") &&
                               !restore->may_erase_others
                           ? " With --erase-others, deleted data gives way."
                           : "");
    if (r < 0)
        return r;
    binding->volume.id = json_get_string(made, "id");
    binding->volume.bytes = json_get_int(made, "bytes", 0);
    binding->volume.fs_type = json_get_string(made, "fsType");
    binding->store_id = json_get_string(made, "storeId");
    binding->requested_bytes = MIN(binding->requested_bytes, binding->volume.bytes);
    return 0;
}

static int bind_volume(struct claim_restore *restore, struct err *err)
{
    struct import_request *request = restore->request;
    if (prebind(&request->api, &restore->binding, err) < 0 ||
        prebind_await(&request->api, &restore->binding, request->timeout_ms, err) < 0)
        return err_set(err, err_code(err),
                       "%.350s. The data is in volume %s, and the same command goes on from there",
                       err->msg, restore->binding.volume.id);
    return restore->action == RESTORE_FILL ? set_recovery(restore, NULL, err) : 0;
}

int claim_restore_run(struct claim_restore *restore, struct err *err)
{
    struct kube_sync *api = &restore->request->api;
    const struct prebinding *binding = &restore->binding;
    auto_tree_reader struct tree_reader reader = {.repository = &restore->session->repository};
    struct footprint files;
    if (claim_restore_plan(restore, err) < 0)
        return err_code(err);
    if (binding->volume.id)
        return restore->action == RESTORE_DONE ? 0 : set_recovery(restore, NULL, err);
    if (claim_restore_hold(restore, err) < 0 ||
        contents_find_root(&reader, restore->backup, err) < 0 ||
        (binding->volume.block && contents_find_path(&reader, DISK_NAME, err) < 0) ||
        measure(restore, &reader.node, &files, err) < 0 || make_surroundings(restore, err) < 0 ||
        size_volume(restore, files, err) < 0 ||
        (!restore->claim && prebind_rehearse_claim(api, binding, err) < 0) ||
        prebind_rehearse_pv(api, binding, err) < 0 ||
        make_volume(restore, &reader.node, files.bytes, err) < 0)
        return err_code(err);
    return bind_volume(restore, err);
}
