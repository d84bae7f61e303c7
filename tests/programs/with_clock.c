// with_clock FILE PROGRAM ARGUMENT...
//
// Becomes PROGRAM, whose wall clock is then ahead of the machine's by the seconds in FILE. The file
// is read at every call, so a test can step the clock. The product is static, so nothing can be
// preloaded: a child hides the vDSO from PROGRAM, and answers the system calls that it then makes.
#include <elf.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define START_OF_STACK_FIELD 28

static long must(long result, const char *attempt)
{
    if (result < 0)
        err(1, "%s", attempt);
    return result;
}

// The filter reads the low half of the first argument, as a little-endian machine stores it.
static int listen_for_wall_clock_calls(void)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clock_gettime, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, CLOCK_REALTIME, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    return (int)must(
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter),
        "install the filter");
}

static unsigned long start_of_stack(pid_t pid)
{
    char path[64], line[2048];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "re");
    if (!file || !fgets(line, sizeof line, file))
        err(1, "read %s", path);
    fclose(file);
    const char *field = strrchr(line, ')');
    for (int number = 2; field && number < START_OF_STACK_FIELD; number++)
        field = strchr(field + 1, ' ');
    if (!field)
        errx(1, "%s has too few fields", path);
    return strtoul(field, NULL, 10);
}

static long word_at(pid_t pid, unsigned long address)
{
    errno = 0;
    long word = ptrace(PTRACE_PEEKDATA, pid, address, NULL);
    if (errno)
        err(1, "read the program's stack");
    return word;
}

// A new stack holds the count of arguments, the arguments, the environment and the auxiliary
// vector.
static void hide_vdso(pid_t pid)
{
    unsigned long at = start_of_stack(pid);
    at += (word_at(pid, at) + 2) * sizeof(long);
    while (word_at(pid, at))
        at += sizeof(long);
    for (at += sizeof(long); word_at(pid, at) != AT_NULL; at += 2 * sizeof(long))
        if (word_at(pid, at) == AT_SYSINFO_EHDR)
            must(ptrace(PTRACE_POKEDATA, pid, at, (long)AT_IGNORE), "hide the vDSO");
}

static long seconds_ahead(const char *path)
{
    char text[32] = "";
    int fd = (int)must(open(path, O_RDONLY), path);
    must(read(fd, text, sizeof text - 1), path);
    close(fd);
    return strtol(text, NULL, 10);
}

// Any call here fails if the caller was killed meanwhile, which is no fault.
static void answer_one_call(int listener, const char *path)
{
    struct seccomp_notif call = {0};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
        return;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    now.tv_sec += seconds_ahead(path);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): an address in the caller
    struct iovec ours = {&now, sizeof now}, theirs = {(void *)call.data.args[1], sizeof now};
    struct seccomp_notif_resp reply = {.id = call.id};
    if (process_vm_writev((pid_t)call.pid, &ours, 1, &theirs, 1, 0) < 0)
        reply.error = -EFAULT;
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &reply);
}

static _Noreturn void keep_clock(pid_t program, int channel, const char *path)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    int number, status;
    if (read(channel, &number, sizeof number) != sizeof number)
        _exit(1);
    long pidfd = must(syscall(SYS_pidfd_open, program, 0), "open the program's process");
    int listener = (int)must(syscall(SYS_pidfd_getfd, pidfd, number, 0), "take the listener");
    must(ptrace(PTRACE_SEIZE, program, NULL, PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL), "attach");
    must(write(channel, "", 1), "let the program start");
    must(waitpid(program, &status, 0), "wait for the program to start");
    if (status >> 16 != PTRACE_EVENT_EXEC)
        _exit(1);
    hide_vdso(program);
    must(ptrace(PTRACE_DETACH, program, NULL, NULL), "detach");
    for (;;)
        answer_one_call(listener, path);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(2, "usage: with_clock FILE PROGRAM ARGUMENT...");
    int channel[2];
    must(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel), "make a channel");
    pid_t program = getpid(), keeper = (pid_t)must(fork(), "fork");
    close(channel[keeper ? 1 : 0]);
    if (!keeper)
        keep_clock(program, channel[1], argv[1]);

    prctl(PR_SET_PTRACER, keeper); // it fails where Yama is absent, and is not needed there
    int listener = listen_for_wall_clock_calls();
    char attached;
    must(write(channel[0], &listener, sizeof listener), "name the listener");
    if (read(channel[0], &attached, 1) != 1)
        errx(1, "the keeper of the clock did not attach");
    execvp(argv[2], argv + 2);
    err(127, "%s", argv[2]);
}
