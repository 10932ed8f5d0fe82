#include "front/auth/portal-users.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <time.h>

#include "lib/auth/user.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/contract/portal.h"
#include "lib/json/json-tree.h"

#define FILE_SIZE_MAX (256 * MIB)

/* By which the portal's start may precede ours. */
#define HEAD_START_SECONDS 5

static void person_free(PortalUser *person) {
    for (size_t i = 0; i < person->n_tokens; i++) {
        free(person->tokens[i].audience);
        free(person->tokens[i].limits);
    }
    buffer_clear(&person->claims);
    buffer_clear(&person->switches);
    free(person->user);
    free(person);
}

static void forget(PortalUsers *p, PortalUser *person) {
    table_remove(&p->by_tag, &person->entry);
    list_remove(&person->node);
    person_free(person);
}

/* A token that cannot be parsed or allocated is skipped. */
static void add_tokens(PortalUser *person, json_object *tokens) {
    JTREE_FOREACH(given, tokens) {
        Slice audience = jtree_get_bytes(given, "audience"),
              limits = jtree_get_bytes(given, "limits");
        PortalToken t = {.expires = jtree_get_int(given, "expires")};

        if (portal_id_parse(jtree_get_bytes(given, "grant"), &t.grant) &&
            digest_parse(jtree_get_bytes(given, "hash"), &t.digest) &&
            (audience.size == 0 || (t.audience = slice_dup(audience))) &&
            (limits.size == 0 || (t.limits = slice_dup(limits))))
            person->tokens[person->n_tokens++] = t;
        else
            free(t.audience);
    }
}

static PortalUser *person_new(json_object *line) {
    json_object *tokens = jtree_member(line, "tokens", json_type_array),
                *limited = jtree_member(line, "limitedTokens", json_type_array);
    PortalUser *person = calloc(1, sizeof *person + (jtree_length(tokens) + jtree_length(limited)) *
                                                        sizeof(PortalToken));

    if (!person || !(person->user = strdup(jtree_get_string(line, "user")))) {
        free(person);
        return NULL;
    }
    list_init(&person->node);
    person->until = jtree_get_int(line, "until");
    person->removed = jtree_get_int(line, "removed");
    person->is_gone = jtree_get_bool(line, "gone");
    person->is_suspended = jtree_get_bool(line, "suspended");
    person->is_of_provider = jtree_get_bool(line, "ofProvider");
    JTREE_FOREACH(group, jtree_member(line, "groups", json_type_array))
        buffer_printf(&person->claims, CLAIM_GROUP "%s\n", json_object_get_string(group));
    if (*jtree_get_string(line, "switches"))
        buffer_append(&person->switches, jtree_get_bytes(line, "switches"));
    add_tokens(person, tokens);
    add_tokens(person, limited);
    return person;
}

static const PortalToken *find_in(const PortalUser *person, uint64_t grant, const Digest *digest) {
    const PortalToken *sibling = NULL;

    for (size_t i = 0; person && i < person->n_tokens; i++) {
        const PortalToken *t = &person->tokens[i];

        if (t->grant == grant && digest_equal(&t->digest, digest))
            return t;
        sibling = t->grant == grant ? t : sibling;
    }
    return sibling;
}

static bool has_lost_anything(const PortalUser *old, const PortalUser *new) {
    for (size_t i = 0; i < old->n_tokens; i++)
        if (!find_in(new, old->tokens[i].grant, &old->tokens[i].digest))
            return true;
    return !slice_equal(buffer_slice(&old->claims), buffer_slice(&new->claims)) ||
           old->until != new->until || old->removed != new->removed ||
           old->is_gone != new->is_gone || old->is_suspended != new->is_suspended ||
           old->is_of_provider != new->is_of_provider;
}

static void take_line(PortalUsers *p, Slice text) {
    AUTO_JTREE json_object *line = jtree_parse(text);
    Slice user = jtree_get_bytes(line, "user");

    if (!p->has_format && !(p->has_format = jtree_get_int(line, "format") == LOGINS_FORMAT))
        log_limited("the portal's tokens do not count: its file of logins is damaged, or from a "
                    "later release");
    if (!p->has_format || user.size == 0)
        return;

    uint64_t tag = portal_tag_of(user);
    PortalUser *old = TABLE_FIND(&p->by_tag, tag, PortalUser, entry), *new = person_new(line);
    if (!new || (old ? has_lost_anything(old, new) : new->removed > 0 || new->is_suspended))
        task_run_next_turn(&p->revoked);
    if (old)
        forget(p, old);
    if (new) {
        list_append(&p->all, &new->node);
        table_insert(&p->by_tag, &new->entry, tag);
    }
}

static void drop_file(PortalUsers *p) {
    LIST_FOREACH(PortalUser, person, &p->all, node)
        forget(p, person);
    fd_close(&p->file);
    buffer_clear(&p->unfinished);
    p->has_format = false;
}

static void read_new_lines(PortalUsers *p) {
    AUTO_FREE char *path = path_join(p->dir, LOGINS_FILE);
    struct stat ours, named;

    if (!path || fstat(p->file, &ours) < 0 || stat(path, &named) < 0 ||
        ours.st_ino != named.st_ino) {
        int fd = path ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;

        if (p->file >= 0)
            task_run_next_turn(&p->revoked);
        drop_file(p);
        if ((p->file = fd) < 0)
            return;
    }

    AUTO_BUFFER Buffer text = p->unfinished;
    p->unfinished = (Buffer){0};

    int r = buffer_read_fd(&text, p->file, FILE_SIZE_MAX);
    Slice rest = buffer_slice(&text), line;
    while (slice_split(&rest, '\n', &line))
        take_line(p, line);
    buffer_append(&p->unfinished, line.size > 0 ? line : SLICE_NONE);

    /* The lost lines may hold a revocation, so fail closed. The next read starts over. */
    if (r < 0 || p->unfinished.failed) {
        log_limited("cannot read the portal's file of logins: %s", strerror(r < 0 ? -r : ENOMEM));
        drop_file(p);
        task_run_next_turn(&p->revoked);
    }
}

static void on_change(Task *task) {
    PortalUsers *p = CONTAINER_OF(task, PortalUsers, changes.task);
    char events[4096];

    while (read(p->changes.fd, events, sizeof events) > 0)
        continue;
    p->changes.ready = 0;
    read_new_lines(p);
    task_run_next_turn(&p->arrived);
}

void portal_users_init(PortalUsers *p, const char *dir, void (*arrived)(Task *task),
                       void (*revoked)(Task *task)) {
    *p = (PortalUsers){dir, .file = -1};
    list_init(&p->all);
    watch_init(&p->changes, on_change);
    task_init(&p->arrived, arrived);
    task_init(&p->revoked, revoked);
}

bool portal_users_exist(const PortalUsers *p) {
    AUTO_FREE char *path = p->dir ? path_join(p->dir, LOGINS_FILE) : NULL;

    return path && access(path, F_OK) == 0;
}

bool portal_users_are_unknown(PortalUsers *p) {
    if (p->changes.fd >= 0 && p->file < 0)
        read_new_lines(p);
    return p->changes.fd >= 0 && p->file < 0;
}

bool portal_users_may_lag(const PortalUsers *p) {
    struct stat st;

    return fstat(p->file, &st) == 0 && st.st_mtime < p->opened_at - HEAD_START_SECONDS;
}

void portal_users_open(PortalUsers *p) {
    if (p->changes.fd >= 0)
        return;

    AUTO_CLOSE int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    int r = !p->dir ? -ENOENT
            : fd < 0 || inotify_add_watch(fd, p->dir, IN_MODIFY | IN_MOVED_TO | IN_DELETE) < 0
                ? -errno
                : watch_open(&p->changes, fd_take(&fd), EPOLLIN);
    p->opened_at = time(NULL);
    if (r < 0)
        log_errno(r, "the portal's tokens do not count: cannot watch its file of logins");
    else
        read_new_lines(p);
}

void portal_users_close(PortalUsers *p) {
    drop_file(p);
    table_clear(&p->by_tag);
    watch_close(&p->changes);
    task_cancel(&p->arrived);
    task_cancel(&p->revoked);
}

const PortalUser *portal_users_find(PortalUsers *p, Slice user) {
    return list_empty(&p->all) ? NULL
                               : TABLE_FIND(&p->by_tag, portal_tag_of(user), PortalUser, entry);
}

const PortalToken *portal_users_find_token(PortalUsers *p, Slice token, const Digest *digest,
                                           const PortalUser **person) {
    uint64_t tag, grant;

    if (p->changes.fd < 0 || !portal_token_parse(token, &tag, &grant))
        return NULL;

    const PortalToken *found =
        find_in(*person = TABLE_FIND(&p->by_tag, tag, PortalUser, entry), grant, digest);
    if (found && digest_equal(&found->digest, digest))
        return found;
    read_new_lines(p);
    return find_in(*person = TABLE_FIND(&p->by_tag, tag, PortalUser, entry), grant, digest);
}
