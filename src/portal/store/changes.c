#include "portal/store/changes.h"

#include <time.h>

#include "lib/db/schemas.h"

void change_note(const char *user) {
    db_run("INSERT INTO changes (name, serial) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET "
           "serial = excluded.serial",
           user, scratch_number(db_serial()));
    if (db_is_shared())
        db_run("NOTIFY " CHANGES_CHANNEL);
}

void change_note_credentials(const char *user) {
    change_note(user);
    db_run("UPDATE changes SET credentials_serial = serial WHERE name = $1", user);
}

void change_note_suspension(const char *user) {
    change_note_credentials(user);
    db_run("UPDATE changes SET suspended_serial = serial WHERE name = $1", user);
}

void change_note_switches(const char *user) {
    change_note(user);
    db_run("UPDATE changes SET switched_serial = serial WHERE name = $1", user);
}

void change_note_removal(const char *user) {
    change_note_credentials(user);
    /*
     * The removal time must be later than all of the user's tokens, even one from this second, and
     * than any earlier removal of that name.
     */
    db_run("UPDATE changes SET removed_serial = serial, removed_before = removed, removed = CASE "
           "WHEN removed < $2 THEN $2 ELSE removed + 1 END WHERE name = $1",
           user, scratch_number(time(NULL) + 1));
}

int64_t change_time_of_removal(const char *user) {
    return jtree_get_int(db_row("SELECT removed FROM changes WHERE name = $1", user), "removed");
}
