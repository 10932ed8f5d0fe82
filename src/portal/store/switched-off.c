#include "portal/store/switched-off.h"

#include "lib/auth/switches.h"
#include "lib/db/db.h"
#include "portal/store/changes.h"

json_object *switched_off_list(const char *owner) {
    json_object *all = scratch_object();

    JTREE_FOREACH(row, db_rows("SELECT server, tool FROM switches WHERE owner = $1 ORDER BY "
                               "server, tool",
                               owner)) {
        const char *server = jtree_get_string(row, "server");

        jtree_put_bool(jtree_member(all, server, json_type_object) ?: jtree_add_object(all, server),
                       jtree_get_string(row, "tool"), true);
    }
    return all;
}

static void change_server(const char *owner, const char *server, json_object *wanted) {
    json_object_object_foreach(wanted, tool, is_off)
        db_run(json_object_get_boolean(is_off)
                   ? "INSERT INTO switches VALUES ($1, $2, $3) ON CONFLICT DO NOTHING"
                   : "DELETE FROM switches WHERE owner = $1 AND server = $2 AND tool = $3",
               owner, server, tool);
}

const char *switched_off_change(const char *owner, json_object *wanted) {
    db_begin();
    db_run("SAVEPOINT unchanged");
    json_object_object_foreach(wanted, server, tools) change_server(owner, server, tools);

    bool fits = jtree_get_int(db_row("SELECT COUNT(*) AS n FROM switches WHERE owner = $1", owner),
                              "n") <= SWITCHES_MAX &&
                strlen(switched_off_claims(owner)) <= SWITCHES_SIZE_MAX;
    if (fits)
        change_note_switches(owner);
    else
        db_run("ROLLBACK TO SAVEPOINT unchanged");
    db_commit();
    return fits ? NULL
                : scratch_printf("That is too much. You can switch off up to %d tools, of about a "
                                 "thousand servers. A whole "
                                 "server counts as one tool.",
                                 SWITCHES_MAX);
}

static void write_server(Buffer *out, const char *server, json_object *tools) {
    AUTO_BUFFER Buffer tags = {0};

    json_object_object_foreach(tools, tool, is_off) if (is_off)
        buffer_printf(&tags, "%s", tool_tag_of(slice_of(tool)).text);
    if (jtree_get_bool(tools, WHOLE_SERVER))
        switches_write_server(out, server);
    else
        switches_write_tools(out, server, buffer_slice(&tags));
    out->failed |= tags.failed;
}

const char *switched_off_claims(const char *owner) {
    json_object *all = switched_off_list(owner);
    Buffer claims = {0};

    json_object_object_foreach(all, server, tools) write_server(&claims, server, tools);
    return scratch_take_buffer(&claims);
}
