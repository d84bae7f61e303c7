// Commands and their flags, declared as tables from which parsing and --help both follow.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/err.h"

enum exit_status { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_USAGE = 2 };

struct flag {
    const char *name;  // without the dashes
    char letter;       // 0 if it has no short form
    const char *value; // its placeholder in the help; NULL for a switch
    const char *help;
};

struct invocation;

struct command {
    const char *name; // one or two words: "volume list"
    const char *summary;
    const char *description;  // paragraphs for --help, already wrapped
    const struct flag *flags; // ends with a zeroed entry
    enum exit_status (*run)(const struct invocation *invocation);
    const char *operands; // for the usage line, such as "NAME [FILE]"; NULL if it takes none
    unsigned fewest_operands, most_operands;
    bool hidden; // left out of `orlop --help`
};

// Parses the arguments that follow the command's name, and runs it or shows its help.
enum exit_status command_run(const struct command *command, int argc, char **argv);

// The last value given, or NULL. A switch that was given has the value "".
const char *flag_value(const struct invocation *invocation, const char *name);
// Every value given, in order and NULL-terminated.
const char *const *flag_values(const struct invocation *invocation, const char *name);
// Leaves *ms alone if the flag was not given.
int flag_duration(const struct invocation *invocation, const char *name, int64_t *ms,
                  struct err *err);
// The arguments that are not flags, NULL-terminated.
const char *const *command_operands(const struct invocation *invocation);

struct config;
// The configuration, overridden by those flags of `orlop run` that the command has.
int command_configure(const struct invocation *invocation, struct arena *arena,
                      struct config *config, struct err *err);

// Prints "orlop: MESSAGE" on standard error and returns `status`.
enum exit_status command_fail(enum exit_status status, const char *format, ...) PRINTF(2, 3);

// Each of these is also a line of the table in main.c.
extern const struct command run_command;
extern const struct command status_command;
extern const struct command doctor_command;
extern const struct command volume_list_command;
extern const struct command volume_show_command;
extern const struct command volume_adopt_command;
extern const struct command volume_delete_command;
extern const struct command volume_undelete_command;
extern const struct command volume_export_command;
extern const struct command volume_import_command;
extern const struct command volume_migrate_command;
extern const struct command volume_rollback_command;
extern const struct command volume_unmount_command;
extern const struct command df_command;
extern const struct command snapshot_list_command;
extern const struct command snapshot_show_command;
extern const struct command snapshot_ls_command;
extern const struct command snapshot_cp_command;
extern const struct command snapshot_adopt_command;
extern const struct command snapshot_delete_command;
extern const struct command snapshot_undelete_command;
extern const struct command snapshot_export_command;
extern const struct command snapshot_export_all_command;
extern const struct command backup_init_command;
extern const struct command backup_run_command;
extern const struct command backup_list_command;
extern const struct command backup_restore_command;
extern const struct command backup_check_command;
extern const struct command backup_prune_command;
extern const struct command share_list_command;
extern const struct command share_check_command;
extern const struct command metrics_command;
extern const struct command apply_command;
extern const struct command render_command;
extern const struct command kubeconfig_command;
extern const struct command uninstall_command;
extern const struct command thaw_command;
extern const struct command version_command;
extern const struct command volume_move_command, pool_list_command, pool_forget_command;
