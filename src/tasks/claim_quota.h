// What a namespace's ResourceQuotas will say to a claim that takes the place of another.
#pragma once

#include "kube/client/sync.h"

// Whether the API server's refusal is that of a ResourceQuota.
bool claim_quota_is_cause(const struct err *refusal);
// Succeeds if, once `old_claim` has gone, there is room for one of its size in `new_class`. `err`
// holds the refusal that the new one got while the old was still counted. This blocks.
int claim_quota_check_replacement(struct kube_sync *api, const struct json *old_claim,
                                  const char *new_class, struct err *err);
