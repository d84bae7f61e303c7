/* Puts together the code and the messages that an idle daemon never uses: the commands, copying,
   archives, backups, further pools and kustomizations. The kernel loads a program 64 KiB or more
   at a time, so scattered among the rest they would all take memory. */
SECTIONS
{
    .text.on_demand :
    {
        EXCLUDE_FILE(*/main.o */command.o */run.o) */src/cli/*.o(.text .text.*)
        */src/tasks/*.o(.text .text.*)
        */src/archive/*.o(.text .text.*)
        */src/tree/copy/*.o(.text .text.*)
        */src/volume/capture/*.o(.text .text.*)
        */src/volume/ops/move.o(.text .text.*)
        */src/volume/ops/convert.o(.text .text.*)
        */src/volume/pool_file.o(.text .text.*)
        */src/volume/pool_place.o(.text .text.*)
        */src/volume/stale_mounts.o(.text .text.*)
        */src/apply/kustomize/*.o(.text .text.*)
        */src/apply/install/users.o(.text .text.*)
        EXCLUDE_FILE(*/moment.o */schedule.o) */src/backup/*.o(.text .text.*)
        */src/restic/*.o(.text .text.*)
        */src/base/spool.o(.text .text.*)
        */src/base/disk_table.o(.text .text.*)
        */src/base/scratch.o(.text .text.*)
        */src/codec/json_cursor.o(.text .text.*)
        EXCLUDE_FILE(*/sha256.o */processor.o) */src/crypto/*.o(.text .text.*)
        */src/net/http/http1_client.o(.text .text.*)
        */src/net/http/url.o(.text .text.*)
        */src/net/tls/blocking_socket.o(.text .text.*)
        */src/tree/sorted_walk.o(.text .text.*)
        *(.text.BZ2_* .text.ZSTD_* .text.HUF_* .text.FSE_* .text.HIST_* .text.lzma* .text.deflate*)
        *(.text.llhttp*)
    }
}
INSERT AFTER .fini;

SECTIONS
{
    .rodata.on_demand :
    {
        EXCLUDE_FILE(*/main.o */command.o */run.o) */src/cli/*.o(.rodata .rodata.*)
        */src/tasks/*.o(.rodata .rodata.*)
        */src/archive/*.o(.rodata .rodata.*)
        */src/tree/copy/*.o(.rodata .rodata.*)
        */src/volume/capture/*.o(.rodata .rodata.*)
        */src/volume/ops/move.o(.rodata .rodata.*)
        */src/volume/ops/convert.o(.rodata .rodata.*)
        */src/volume/pool_file.o(.rodata .rodata.*)
        */src/volume/pool_place.o(.rodata .rodata.*)
        */src/volume/stale_mounts.o(.rodata .rodata.*)
        */src/apply/kustomize/*.o(.rodata .rodata.*)
        */src/apply/install/users.o(.rodata .rodata.*)
        EXCLUDE_FILE(*/moment.o */schedule.o) */src/backup/*.o(.rodata .rodata.*)
        */src/restic/*.o(.rodata .rodata.*)
        */src/base/spool.o(.rodata .rodata.*)
        */src/base/disk_table.o(.rodata .rodata.*)
        */src/base/scratch.o(.rodata .rodata.*)
        */src/codec/json_cursor.o(.rodata .rodata.*)
        EXCLUDE_FILE(*/sha256.o */processor.o) */src/crypto/*.o(.rodata .rodata.*)
        */src/net/http/http1_client.o(.rodata .rodata.*)
        */src/net/http/url.o(.rodata .rodata.*)
        */src/net/tls/blocking_socket.o(.rodata .rodata.*)
        */src/tree/sorted_walk.o(.rodata .rodata.*)
    }
}
INSERT AFTER .rodata;
