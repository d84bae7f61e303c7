/* Puts together the code that an idle daemon never runs: the commands, copying, and archives. The
   kernel loads a program 64 KiB at a time, so scattered among the rest it would all take memory. */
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
