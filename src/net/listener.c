#include "net/listener.h"

#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/backoff.h"
#include "base/file.h"
#include "base/list.h"
#include "base/log.h"
#include "base/str.h"
#include "net/unix_socket.h"

enum {
    FIRST_ACCEPT_RETRY_MS = 50,
    LONGEST_ACCEPT_RETRY_MS = 1000,
    // The delay before a removed socket is made again. It lets an `rm -r` finish, which would fail
    // with ENOTEMPTY if the socket came back at once.
    FIRST_RECREATE_MS = 1000,
    LONGEST_RECREATE_MS = 30000,
};

struct listener {
    listener_handler *handler;
    void *context;
    uv_poll_t *socket; // replaced when the file is lost; NULL until there is room for one
    uv_timer_t accept_retry;
    unsigned accept_failures;
    bool paused, may_use_spare;

    char *path, *directory; // NULL for TCP
    struct stat file;
    uv_fs_event_t directory_watch;
    uv_timer_t recreate_socket;
    unsigned losses, recreate_failures;
    char *problem;

    unsigned open_handles;
    struct list_link link;
};

static struct list listeners;
static int spare_fd = -1;

static void keep_spare(void)
{
    if (spare_fd < 0)
        spare_fd = open("/", O_PATH | O_CLOEXEC);
}

static int descriptor_of(const uv_poll_t *socket)
{
    int fd = -1;
    uv_fileno((const uv_handle_t *)socket, &fd);
    return fd;
}

static void on_readable(uv_poll_t *socket, int status, int events);

static void update_polling(struct listener *listener)
{
    if (!listener->socket)
        return;
    if (listener->paused || uv_is_active((uv_handle_t *)&listener->accept_retry))
        uv_poll_stop(listener->socket);
    else if (!uv_is_active((uv_handle_t *)listener->socket))
        uv_poll_start(listener->socket, UV_READABLE, on_readable);
}

static void accept_again(uv_timer_t *timer)
{
    update_polling(timer->data);
}

static int accept_one(const struct listener *listener)
{
    return accept4(descriptor_of(listener->socket), NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

static void on_readable(uv_poll_t *socket, int status, int events)
{
    (void)status;
    (void)events;
    struct listener *listener = socket->data;
    keep_spare();
    // Only a listener that may use the spare descriptor accepts while there is none. For the
    // others, errno is still that of the failed open.
    int fd = spare_fd >= 0 || listener->may_use_spare ? accept_one(listener) : -1;
    if (fd < 0 && (errno == EMFILE || errno == ENFILE) && listener->may_use_spare) {
        fd_close(&spare_fd);
        fd = accept_one(listener);
    }
    if (fd >= 0) {
        listener->accept_failures = 0;
        listener->handler(listener->context, fd);
        return;
    }
    if (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED)
        return;
    if (listener->accept_failures == 0)
        log_warn("clients of %s have to wait: %s", str_or(listener->path, "the TCP port"),
                 strerror(errno));
    uv_timer_start(
        &listener->accept_retry, accept_again,
        backoff_next_ms(&listener->accept_failures, FIRST_ACCEPT_RETRY_MS, LONGEST_ACCEPT_RETRY_MS),
        0);
    update_polling(listener);
}

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

static void close_socket(struct listener *listener)
{
    if (!listener->socket)
        return;
    int fd = descriptor_of(listener->socket);
    uv_close((uv_handle_t *)listener->socket, free_handle);
    close(fd);
    listener->socket = NULL;
}

// Takes over `fd`, in place of the socket that it had.
static int use_socket(struct listener *listener, int fd, struct err *err)
{
    uv_poll_t *socket = xmalloc(sizeof *socket);
    int r = uv_poll_init(listener->accept_retry.loop, socket, fd);
    if (r < 0) {
        free(socket);
        close(fd);
        return err_set(err, r, "wait for clients: %s", strerror(-r));
    }
    close_socket(listener);
    socket->data = listener;
    listener->socket = socket;
    update_polling(listener);
    return 0;
}

// The open socket pins its inode, so no other file can get the same number.
static bool file_is_ours(const struct listener *listener)
{
    struct stat now;
    return listener->path && lstat(listener->path, &now) == 0 &&
           now.st_dev == listener->file.st_dev && now.st_ino == listener->file.st_ino;
}

static void recreate_socket(uv_timer_t *timer);

static void directory_changed(uv_fs_event_t *watch, const char *name, int events, int status)
{
    (void)name;
    (void)events;
    (void)status;
    struct listener *listener = watch->data;
    if (file_is_ours(listener))
        return;
    listener->losses++;
    uv_fs_event_stop(watch);
    uv_timer_start(&listener->recreate_socket, recreate_socket, FIRST_RECREATE_MS, 0);
}

static int make_file(struct listener *listener, struct err *err)
{
    if (!file_is_ours(listener)) {
        int fd = unix_socket_listen(listener->path, err);
        if (fd < 0 || use_socket(listener, fd, err) < 0)
            return err_code(err);
        lstat(listener->path, &listener->file);
    }
    int r =
        uv_fs_event_start(&listener->directory_watch, directory_changed, listener->directory, 0);
    if (r < 0)
        log_warn("%s will not be made again if it is removed: watch its directory: %s; raise the "
                 "limits in fs.inotify",
                 listener->path, strerror(-r));
    // It may have gone before the watch began.
    directory_changed(&listener->directory_watch, NULL, 0, 0);
    return 0;
}

static void recreate_socket(uv_timer_t *timer)
{
    struct listener *listener = timer->data;
    auto_free char *earlier_problem = listener->problem;
    listener->problem = NULL;
    struct err err = {0};
    if (dir_make_all(listener->directory, listener->may_use_spare ? 0700 : 0750, &err) == 0 &&
        make_file(listener, &err) == 0) {
        log_warn("%s was missing, and has been made", listener->path);
        listener->recreate_failures = 0;
        return;
    }
    listener->problem = xprintf("a socket is missing and cannot be made yet: %s", err.msg);
    if (!str_eq(listener->problem, earlier_problem))
        log_warn("%s", listener->problem);
    uv_timer_start(
        timer, recreate_socket,
        backoff_next_ms(&listener->recreate_failures, FIRST_RECREATE_MS, LONGEST_RECREATE_MS), 0);
}

static struct listener *listener_new(uv_loop_t *loop, listener_handler *handler, void *context)
{
    struct listener *listener = xmalloc(sizeof *listener);
    *listener = (struct listener){.handler = handler, .context = context, .open_handles = 3};
    uv_timer_init(loop, &listener->accept_retry);
    uv_timer_init(loop, &listener->recreate_socket);
    uv_fs_event_init(loop, &listener->directory_watch);
    listener->accept_retry.data = listener->recreate_socket.data = listener->directory_watch.data =
        listener;
    list_append(&listeners, &listener->link);
    keep_spare();
    return listener;
}

static int hand_over(struct listener *listener, int r, struct listener **ret)
{
    if (r < 0)
        listener_stop(listener);
    else
        *ret = listener;
    return r;
}

int listener_start_unix(uv_loop_t *loop, const char *path, listener_handler *handler, void *context,
                        struct listener **ret, struct err *err)
{
    struct listener *listener = listener_new(loop, handler, context);
    auto_free char *copy = xstrdup(path);
    listener->path = xstrdup(path);
    listener->directory = xstrdup(dirname(copy));
    int r = make_file(listener, err);
    if (r == -ENOSPC || r == -EDQUOT) {
        recreate_socket(&listener->recreate_socket);
        r = 0;
    }
    return hand_over(listener, r, ret);
}

int listener_start_tcp(uv_loop_t *loop, const struct sockaddr_storage *address,
                       listener_handler *handler, void *context, struct listener **ret,
                       struct err *err)
{
    const int yes = 1, no = 0;
    auto_close int fd = socket(address->ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) < 0 ||
        (address->ss_family == AF_INET6 &&
         setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &no, sizeof no) < 0) ||
        bind(fd, (const struct sockaddr *)address, sizeof *address) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return err_sys(err, "listen");
    struct listener *listener = listener_new(loop, handler, context);
    return hand_over(listener, use_socket(listener, fd_take(&fd), err), ret);
}

void listener_allow_spare_fd(struct listener *listener)
{
    listener->may_use_spare = true;
}

void listener_set_paused(struct listener *listener, bool paused)
{
    listener->paused = paused;
    update_polling(listener);
}

unsigned listener_losses(const struct listener *listener)
{
    return listener->losses;
}

static void on_closed(uv_handle_t *handle)
{
    struct listener *listener = handle->data;
    if (--listener->open_handles > 0)
        return;
    free(listener->path);
    free(listener->directory);
    free(listener->problem);
    free(listener);
}

void listener_stop(struct listener *listener)
{
    if (file_is_ours(listener))
        unlink(listener->path);
    close_socket(listener);
    uv_close((uv_handle_t *)&listener->accept_retry, on_closed);
    uv_close((uv_handle_t *)&listener->recreate_socket, on_closed);
    uv_close((uv_handle_t *)&listener->directory_watch, on_closed);
    list_remove(&listeners, &listener->link);
    if (!listeners.first)
        fd_close(&spare_fd);
}

const char *listeners_problem(void)
{
    LIST_FOREACH (struct listener, listener, &listeners)
        if (listener->problem)
            return listener->problem;
    return NULL;
}

int listener_open_stream(uv_stream_t *stream, int fd)
{
    int r = stream->type == UV_TCP ? uv_tcp_open((uv_tcp_t *)stream, fd)
                                   : uv_pipe_open((uv_pipe_t *)stream, fd);
    if (r < 0)
        close(fd);
    return r;
}
