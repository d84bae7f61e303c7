// Which StorageClasses are marked as the default. Pure.
#pragma once

#include "base/condition.h"
#include "controllers/view.h"

struct default_classes {
    bool applied, foreign; // whether one that Orlop applied is, and whether any other is
};

struct default_classes default_classes_of(const struct view *view);
// Whether an apply would now give the default up, or take it back. Orlop's own classes changing
// alone is somebody's choice, and is left until the next apply.
bool default_classes_need_apply(struct default_classes before, struct default_classes now);
// Appends a notice if claims that name no class go to another driver.
void default_classes_report(const struct view *view, struct arena *arena, struct list *conditions);
