// Compresses a stream with zstd at level 1, in frames that each have a checksum. It takes some
// megabytes, so it is for commands and not for the daemon.
#pragma once

struct zstd_frames;

struct zstd_frames *zstd_frames_new(void);
// Blocks until `in_fd` ends. Returns 0 or a negative errno. Its thread may be cancelled.
int zstd_frames_copy(struct zstd_frames *frames, int in_fd, int out_fd);
// NULL is fine.
void zstd_frames_free(struct zstd_frames *frames);
