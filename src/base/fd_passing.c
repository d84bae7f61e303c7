#include "base/fd_passing.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

union rights {
    struct cmsghdr header;
    char room[CMSG_SPACE(FD_PASSING_MOST * sizeof(int))];
};

int fd_send(int socket_fd, const void *bytes, size_t size, const int *fds, size_t count)
{
    union rights rights = {.room = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)bytes, size}, .msg_iovlen = 1};
    if (count) {
        message.msg_control = &rights;
        message.msg_controllen = CMSG_SPACE(count * sizeof *fds);
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        rights.header.cmsg_len = CMSG_LEN(count * sizeof *fds);
        memcpy(rights.room + CMSG_LEN(0), fds, count * sizeof *fds);
    }
    ssize_t sent = sendmsg(socket_fd, &message, MSG_NOSIGNAL);
    return sent < 0 ? -errno : sent == (ssize_t)size ? 0 : -EIO;
}

int fd_receive(int socket_fd, void *bytes, size_t size, int ret_fds[FD_PASSING_MOST])
{
    union rights rights = {.room = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){bytes, size},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = sizeof rights};
    memset(ret_fds, -1, FD_PASSING_MOST * sizeof *ret_fds);
    ssize_t got = recvmsg(socket_fd, &message, MSG_CMSG_CLOEXEC);
    if (got < 0)
        return -errno;
    if (message.msg_controllen)
        memcpy(ret_fds, rights.room + CMSG_LEN(0), rights.header.cmsg_len - CMSG_LEN(0));
    return message.msg_flags & MSG_CTRUNC ? -EMFILE : (int)got;
}
