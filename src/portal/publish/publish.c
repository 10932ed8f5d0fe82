#include "portal/publish/publish.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>

#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/contract/portal.h"
#include "lib/db/db.h"
#include "lib/json/json-writer.h"
#include "portal/publish/nodes.h"
#include "portal/publish/pools.h"
#include "portal/publish/removal.h"
#include "portal/publish/supply.h"
#include "portal/store/grants.h"
#include "portal/store/people.h"
#include "portal/store/settings.h"
#include "portal/store/switched-off.h"
#include "portal/store/vault.h"

/* Holds the serial that the logins file has reached, and that file's size when last rewritten. */
#define PROGRESS_FILE "published"
#define GROWTH_ALLOWED MIB

typedef struct Progress {
    int64_t serial, whole_size;
    int64_t removals_serial; /* removals up to this are complete on this node */
} Progress;

static bool is_behind;

bool publish_is_behind(void) {
    return is_behind;
}

static bool check(int r, const char *what) {
    if (r < 0)
        log_errno(r, "the portal cannot write %s, and keeps trying", what);
    is_behind |= r < 0;
    return r >= 0;
}

/* Returns -1 on failure. */
static int open_locked(const char *name) {
    const char *path = scratch_take(path_join(portal_settings.state, name));
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    if (!check(fd < 0 ? -errno : 0, path))
        return -1;
    if (flock(fd, LOCK_EX | LOCK_NB) == 0)
        return fd_take(&fd);
    /* Its holder may be waiting for a connection. */
    db_yield();
    return check(flock(fd, LOCK_EX) < 0 ? -errno : 0, path) ? fd_take(&fd) : -1;
}

/* An assertion vouches only for its own token. Returns false if this one does not count now. */
static bool bind_to_sign_in(json_object *token, json_object *person) {
    int64_t until = jtree_get_int(person, "signInUntil");
    bool is_asserted = jtree_get_int(token, "is_asserted");

    json_object_object_del(token, "is_asserted");
    if (is_asserted || until == jtree_get_int(person, "until"))
        return true;
    jtree_put_int(token, "expires", MIN(jtree_get_int(token, "expires") ?: until, until));
    return !person_must_sign_in(person);
}

static void put_tokens(json_object *line, const char *name, json_object *person) {
    json_object *plain = jtree_add_array(line, "tokens"), *limited = NULL;

    JTREE_FOREACH(token, grants_list_tokens(name)) {
        bool has_limits = *jtree_get_string(token, "limits");

        if (!bind_to_sign_in(token, person))
            continue;
        if (has_limits)
            limited = limited ?: jtree_add_array(line, "limitedTokens");
        else
            json_object_object_del(token, "limits");
        jtree_append(has_limits ? limited : plain, json_object_get(token));
    }
}

static void write_line(Buffer *out, json_object *change) {
    const char *name = jtree_get_string(change, "name");
    json_object *person = person_find(name), *line = scratch_object();

    jtree_put_string(line, "user", name);
    jtree_share(line, "groups", jtree_member(person, "groups", json_type_array));
    jtree_put_int(line, "until", person_is_suspended(person) ? 1 : jtree_get_int(person, "until"));
    if (person_is_suspended(person))
        jtree_put_bool(line, "suspended", true);
    if (jtree_get_bool(person, "isFromProvider"))
        jtree_put_bool(line, "ofProvider", true);
    jtree_put_int(line, "removed", jtree_get_int(change, "removed"));
    jtree_put_bool(line, "gone", !person);
    put_tokens(line, name, person);

    const char *switches = switched_off_claims(name);
    jtree_put_string(line, "switches", *switches ? switches : NULL);
    jtree_write(out, line);
    buffer_append_char(out, '\n');
}

static const char *lines_for(json_object *changes) {
    ScratchMark mark = scratch_mark();
    Buffer lines = {0};

    JTREE_FOREACH(change, changes) {
        write_line(&lines, change);
        scratch_release_to(mark);
    }
    return scratch_take_buffer(&lines);
}

/* Returns false if the file must be rewritten instead, as after a partial write. */
static bool append(const char *path, const Progress *progress, json_object *changes) {
    AUTO_CLOSE int fd = open(path, O_RDWR | O_APPEND | O_CLOEXEC);
    off_t size = lseek(fd, 0, SEEK_END);
    char last;

    if (size <= 0 || size > 2 * progress->whole_size + (off_t)GROWTH_ALLOWED ||
        pread(fd, &last, 1, size - 1) != 1 || last != '\n')
        return false;

    Slice lines = slice_of(lines_for(changes));
    return lines.size == 0 ||
           (write(fd, lines.data, lines.size) == (ssize_t)lines.size && fdatasync(fd) == 0);
}

static bool replace(const char *path, Progress *progress) {
    Buffer head = {0};

    jwrite_line(&head, J_OBJECT(NULL, J_INT("format", LOGINS_FORMAT)));
    Slice text = slice_of(scratch_printf("%s%s", scratch_take_buffer(&head),
                                         lines_for(db_rows("SELECT * FROM changes"))));

    progress->whole_size = (int64_t)text.size;
    /* The front runs as another user. The directory's mode keeps everyone else out. */
    return check(path_replace_file_with_mode(path, text, 0644), path);
}

/*
 * A removal or suspension that a pool has missed is repeated. The lock is not held meanwhile, since
 * issuing tokens needs it.
 */
static void carry_out_removals(int64_t since, int64_t serial) {
    json_object *removals =
        db_rows("SELECT * FROM changes WHERE removed_serial > $1 AND removed_serial <= $2",
                scratch_number(since), scratch_number(serial));
    json_object *suspensions =
        db_rows("SELECT name FROM changes JOIN people USING (name) WHERE is_suspended = 1 AND "
                "suspended_serial > $1 AND suspended_serial <= $2",
                scratch_number(since), scratch_number(serial));
    bool is_done = true;

    if (jtree_length(removals) + jtree_length(suspensions) == 0)
        return;
    JTREE_FOREACH(change, suspensions)
        is_done &= suspension_carry_out(jtree_get_string(change, "name"));
    JTREE_FOREACH(change, removals)
        is_done &= removal_carry_out(change);
    is_behind |= !is_done;

    AUTO_CLOSE int lock = is_done ? open_locked(PROGRESS_FILE) : -1;
    if (lock >= 0)
        check(pwrite(lock, &serial, sizeof serial, offsetof(Progress, removals_serial)) < 0 ? -errno
                                                                                            : 0,
              PROGRESS_FILE);
}

/* A client that misses this still gets the right lists when it next asks. */
static void announce_switches(json_object *changes, int64_t since) {
    JTREE_FOREACH(change, changes) {
        json_object *request = pool_request("switched");

        jtree_put_string(request, "user", jtree_get_string(change, "name"));
        JTREE_FOREACH(pool,
                      jtree_get_int(change, "switched_serial") > since ? pools_list(true) : NULL)
            pool_ask(json_object_get_string(pool), request);
    }
}

bool publish_logins_here(bool full) {
    const char *path = scratch_take(path_join(portal_settings.logins, LOGINS_FILE));
    AUTO_CLOSE int lock = open_locked(PROGRESS_FILE);
    int64_t serial = db_serial();
    Progress progress;

    if (lock < 0)
        return false;
    if (pread(lock, &progress, sizeof progress, 0) != sizeof progress || progress.serial > serial) {
        progress = (Progress){.serial = serial};
        full = true;
    }

    int64_t since = progress.serial;
    json_object *changes =
        db_rows("SELECT * FROM changes WHERE serial > $1", scratch_number(since));
    if ((full || !append(path, &progress, changes)) && !replace(path, &progress))
        return false;
    progress.serial = serial;
    if (full || serial != since)
        check(pwrite(lock, &progress, sizeof progress, 0) < 0 ? -errno : 0, PROGRESS_FILE);
    fd_close(&lock);
    nodes_note_published(serial);

    carry_out_removals(progress.removals_serial, serial);
    announce_switches(changes, since);
    return true;
}

bool publish_logins(void) {
    int64_t last = db_is_shared() ? nodes_last_change() : 0;

    if (!publish_logins_here(false))
        return false;
    nodes_await(last);
    return true;
}

bool publish_credentials_to(const char *pool, bool full) {
    AUTO_CLOSE int lock = open_locked(scratch_printf("supply-%s", pool));
    bool has_them = lock >= 0 && !vault_problem() && supply_credentials(pool, full);

    is_behind |= !has_them;
    return has_them;
}

json_object *publish_list_pools(void) {
    json_object *names = scratch_json(json_object_new_array());

    JTREE_FOREACH(pool, pools_list(false))
        JTREE_FOREACH(server, portal_settings.servers)
            if (strcmp(jtree_get_string(server, "pool"), json_object_get_string(pool)) == 0) {
                jtree_append(names, json_object_get(pool));
                break;
            }
    return names;
}

bool publish_credentials(void) {
    bool is_complete = true;

    JTREE_FOREACH(pool, publish_list_pools())
        is_complete &= publish_credentials_to(json_object_get_string(pool), false);
    return is_complete;
}

bool publish_all(void) {
    bool has_logins = publish_logins();

    return publish_credentials() && has_logins;
}
