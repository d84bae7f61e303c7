// The daemon's kept items, as `list --deleted` describes them.
#pragma once

#include "codec/json.h"
#include "store/record.h"

// An array, oldest deletion first.
int kept_list_read(const char *socket, enum item_kind kind, struct arena *arena, struct json **ret,
                   struct err *err);
// Of any listed item: "NAMESPACE/NAME" of its claim or VolumeSnapshot, or NULL.
const char *listed_owner_key(struct arena *arena, const struct json *item);
// "ID (deleted at TIME, holds SIZE)"
const char *kept_list_describe(struct arena *arena, const struct json *item);
// The item with this id or owner. -ENOENT if there is none, and -EINVAL if the name has served
// several ids. Data that a rollback replaced counts only if `with_replaced`.
int kept_list_find(const struct json *items, const char *name, bool with_replaced,
                   struct arena *arena, const struct json **ret, struct err *err);
