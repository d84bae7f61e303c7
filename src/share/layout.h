// A volume's files in the kubelet's atomic layout. These block.
//
//   ..2026_01_02_03_04_05.NNN/KEY   one version's files
//   ..data                          a link to that directory, replaced by one rename
//   KEY                             a link to ..data/KEY
#pragma once

#include "share/content.h"

// Leaves the files alone if they are already right. After a failure the old version is whole.
int layout_write(int dir_fd, const struct share_content *content, struct err *err);
// Removes everything.
int layout_clear(int dir_fd, struct err *err);
// The origin of the content that is there; 0 if there is none.
uint32_t layout_origin(int dir_fd);
