/* Each command's table is defined in that command's file, and listed in cli/command-tables.c. */
#pragma once

#include "cli/common/command.h"

extern const Command setup_commands[], connect_commands[], run_commands[], check_commands[],
    status_commands[], sessions_commands[], kill_commands[], access_commands[], tools_commands[],
    hosts_commands[], search_commands[], add_commands[], remove_commands[], update_commands[],
    rollback_commands[], adopt_commands[], reload_commands[], restart_commands[], drain_commands[],
    token_commands[], user_commands[], credential_commands[], usage_commands[], calls_commands[],
    approvals_commands[], backup_commands[], restore_commands[], post_upgrade_commands[],
    additions_commands[];
