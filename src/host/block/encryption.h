// Whether a directory's data is encrypted on its way to the disk. This blocks.
#pragma once

#include <stdbool.h>

// Whether dm-crypt, as LUKS uses, lies between the directory's filesystem and each of its disks,
// under any layers of LVM or RAID. A disk or a hypervisor that encrypts by itself does not show.
bool directory_is_encrypted(int dir_fd);
