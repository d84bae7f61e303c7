#include "controllers/volume/origin.h"

#include "codec/quantity.h"

static int check_driver(const char *driver, struct err *err)
{
    if (str_eq(driver, HOSTPATH_DRIVER))
        return 0;
    return err_set(err, -EINVAL, "it belongs to driver %s; use a class of that driver",
                   str_or(driver, "(none)"));
}

static int check_size(const struct claim *claim, int64_t least_bytes, struct err *err)
{
    if (claim->requested_bytes >= least_bytes)
        return 0;
    return err_set(err, -ERANGE, "the claim requests %s; request at least %s",
                   quantity_format(claim->requested_bytes).text, quantity_format(least_bytes).text);
}

// A terminating snapshot still serves: its deletion waits for this claim, and the store keeps an
// item for as long as it is being copied.
static int find_snapshot(const struct view *view, const struct claim *claim, struct origin *ret,
                         struct err *err)
{
    const struct snapshot *snapshot =
        view_find(view, SNAPSHOTS, claim->meta.namespace, claim->source_name);
    if (!snapshot)
        return err_set(err, -ENOENT, "it does not exist in namespace %s", claim->meta.namespace);
    const struct content *content = view_get(view, CONTENTS, snapshot->bound_content);
    if (!snapshot->ready || !content || !content_handle(content))
        return err_set(err, -EAGAIN, "it is not ready yet; the claim waits for it");
    if (!content_is_bound_to(content, snapshot))
        return err_set(err, -EINVAL, "its content %s belongs to another snapshot",
                       content->meta.name);
    if (content->being_deleted && snapshot->meta.terminating)
        return err_set(err, -ENOENT, "it is being deleted");
    // The store checks the size, since restoreSize may be more than the original claim asked for.
    if (check_driver(content->driver, err) < 0)
        return err_code(err);
    if (content->source_mode && !str_eq(content->source_mode, claim->volume_mode) &&
        !content->allows_mode_change)
        return err_set(err, -EINVAL,
                       "it is of a %s volume and the claim asks for %s; match the volumeMode, or "
                       "annotate content %s with " MODE_CHANGE_ANNOTATION "=true",
                       content->source_mode, claim->volume_mode, content->meta.name);
    *ret = (struct origin){ITEM_SNAPSHOT, content_handle(content), content_store(view, content)};
    return 0;
}

static int find_claim(const struct view *view, const struct claim *claim, struct origin *ret,
                      struct err *err)
{
    const struct claim *source = view_find(view, CLAIMS, claim->meta.namespace, claim->source_name);
    if (!source)
        return err_set(err, -ENOENT, "it does not exist in namespace %s", claim->meta.namespace);
    if (source->meta.terminating)
        return err_set(err, -ENOENT, "it is being deleted");
    const struct pv *pv = claim_bound_pv(view, source);
    if (!pv)
        return err_set(err, -EAGAIN, "it is not bound yet; the clone waits for it");
    if (check_driver(pv->driver, err) < 0 || check_size(claim, source->requested_bytes, err) < 0)
        return err_code(err);
    if (!str_eq(source->volume_mode, claim->volume_mode))
        return err_set(err, -EINVAL, "its volumeMode is %s; a clone needs the same",
                       source->volume_mode);
    *ret = (struct origin){ITEM_VOLUME, pv->handle, pv_store(view, pv)};
    return 0;
}

int origin_find(const struct view *view, const struct claim *claim, struct origin *ret,
                struct err *err)
{
    if (claim->source_namespace && !str_eq(claim->source_namespace, claim->meta.namespace))
        return err_set(err, -EINVAL,
                       "a source in another namespace is not supported; give the snapshot a "
                       "pre-provisioned content in this one");
    if ((claim_restores_snapshot(claim) ? find_snapshot : find_claim)(view, claim, ret, err) < 0)
        return err_wrap(err, "cannot copy %s %s", claim->source_kind, claim->source_name);
    return 0;
}
