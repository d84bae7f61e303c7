// Looking at one name in a directory that somebody else controls. Nothing here follows a link,
// crosses a mount or opens a device. All return a negative errno on failure.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <time.h>

struct inode {
    dev_t device, special_device;
    ino_t number;
    mode_t mode;
    uid_t uid;
    gid_t gid;
    uint32_t links;
    int64_t size, allocated_bytes;
    struct timespec accessed, modified;
    int64_t changed_ns;
    int64_t born_ns; // tells a reused number apart; 0 where the filesystem does not keep it
    bool locked;     // immutable or append-only
    bool mounted;    // the root of a mount
};

// An empty name means `dir_fd` itself, which may then be of any type.
int inode_stat(int dir_fd, const char *name, struct inode *ret);
int inode_open_dir(int dir_fd, const char *name);
// An O_PATH descriptor: it holds on to whatever has the name now, without opening it.
int inode_pin(int dir_fd, const char *name, struct inode *ret);
// Opens a pinned file, known to be regular, for reading. -EWOULDBLOCK: somebody holds a lease on
// it, and has been asked to give that up.
int inode_open_pinned(int pin_fd);

bool inode_is_subvolume(int dir_fd, const struct inode *dir);

// The path in /proc/self/fd that resolves to the descriptor's own inode, even a symbolic link's,
// for the calls that refuse O_PATH descriptors.
struct fd_path {
    char text[32];
};
struct fd_path fd_path_of(int fd);
// The id of the mount that the file was opened through.
int64_t inode_mount_id(int fd);
