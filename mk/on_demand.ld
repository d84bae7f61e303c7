/* Puts together the code and the messages that an idle daemon never uses: the commands, copying, and
   archives. The kernel loads a program 64 KiB or more at a time, so scattered among the rest they
   would all take memory. */
SECTIONS
{
    .text.on_demand :
    {
        EXCLUDE_FILE(*/main.o */command.o */run.o) */src/cli/*.o(.text .text.*)
        */src/tasks/*.o(.text .text.*)
        */src/archive/*.o(.text .text.*)
        */src/tree/copy/*.o(.text .text.*)
        */src/volume/capture/*.o(.text .text.*)
        *(.text.BZ2_* .text.ZSTD_* .text.HUF_* .text.FSE_* .text.lzma* .text.deflate*)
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
    }
}
INSERT AFTER .rodata;
