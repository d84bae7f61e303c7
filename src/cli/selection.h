// The flags by which `orlop apply` and `orlop render` choose their objects.
#pragma once

#include "apply/render/render.h"
#include "cli/command.h"

// clang-format off
#define SELECTION_FLAGS \
    {"filename", 'f', "PATH", "a file, directory or kustomization, or - for standard input; repeatable"}, \
    {"bundle", 0, "NAME", "an embedded bundle; repeatable"}, \
    {"platform", 0, "NAME", "aws, openstack, kubevirt or none"}, \
    {"set", 0, "BUNDLE.NAME=VALUE", "one of a bundle's values; repeatable"}, \
    {"image", 0, "NAME=REFERENCE", "replace one of the bundles' images; repeatable"}, \
    {"image-references", 0, "FILE", "take images from a release payload's list"}, \
    {"registry-mirror", 0, "HOST[/PATH]", "pull the bundles' images from this registry"}, \
    {"management-namespace", 0, "NAME", "where a hosted control plane's controllers run"}, \
    {"config", 0, "FILE", "the configuration (default: " CONFIG_DEFAULT_FILE ")"}
// clang-format on

// Loads the configuration into `config`, to which the request points. Report a failure with
// EXIT_USAGE.
int selection_read(const struct invocation *invocation, struct arena *arena, struct config *config,
                   struct render_request *ret, struct err *err);
// Prints the plan's notes and problems on standard error.
void selection_print_problems(const struct apply_plan *plan);
