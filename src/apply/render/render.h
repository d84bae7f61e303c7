// From settings and files to objects. It talks to no server, so equal inputs give equal plans.
#pragma once

#include "apply/plan.h"
#include "apply/render/catalog.h"
#include "config/config.h"

// Everything is borrowed.
struct render_request {
    const struct config *config;
    // NULL or NULL-terminated. If either names anything, only that is rendered; else the
    // configured or automatic bundles are, and manifests.d.
    const char *const *bundles, *const *files;
    const char *added_bundle;         // may be NULL; joins the configured or automatic ones
    const char *management_namespace; // set for a hosted control plane
};

bool render_is_partial(const struct render_request *request);
// Fails for an unknown bundle, platform, value or image, and for an unusable file of the settings.
int render_check(const struct render_request *request, struct err *err);
// Fills a zeroed plan; free its arena afterwards. What is wrong becomes a problem of its bundle.
// `facts` is what facts.h has read from the cluster, or NULL. It reads files, and so may block.
void render(const struct render_request *request, const struct json *facts,
            struct apply_plan *plan);
