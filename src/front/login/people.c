#include "front/login/people.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "base/json.h"
#include "base/log.h"
#include "base/path.h"
#include "protocol/link/portal-link.h"
#include "protocol/token/user.h"

#define FILE_SIZE_MAX (256 * MIB)

static void person_free(Person *person) {
    for (size_t i = 0; i < person->n_tokens; i++)
        free(person->tokens[i].audience);
    buffer_clear(&person->claims);
    free(person->user);
    free(person);
}

static void forget(People *p, Person *person) {
    table_remove(&p->by_tag, &person->entry);
    list_remove(&person->node);
    person_free(person);
}

/* A token that cannot be read, or kept, is left out. */
static Person *person_new(json_object *line) {
    json_object *tokens = json_member(line, "tokens", json_type_array);
    Person *person = calloc(1, sizeof *person + json_length(tokens) * sizeof(PortalToken));

    if (!person || !(person->user = strdup(json_get_string(line, "user")))) {
        free(person);
        return NULL;
    }
    list_init(&person->node);
    person->until = json_get_int(line, "until");
    person->removed = json_get_int(line, "removed");
    person->is_gone = json_get_bool(line, "gone");
    JSON_FOREACH(group, json_member(line, "groups", json_type_array))
        buffer_printf(&person->claims, CLAIM_GROUP "%s\n", json_object_get_string(group));
    JSON_FOREACH(given, tokens) {
        PortalToken *t = &person->tokens[person->n_tokens];
        Slice audience = json_get_bytes(given, "audience");

        t->expires = json_get_int(given, "expires");
        person->n_tokens += portal_id_parse(json_get_bytes(given, "grant"), &t->grant) &&
                            digest_parse(json_get_bytes(given, "hash"), &t->digest) &&
                            (audience.size == 0 || (t->audience = slice_dup(audience)));
    }
    return person;
}

static const PortalToken *find_in(const Person *person, uint64_t grant, const Digest *digest) {
    const PortalToken *sibling = NULL;

    for (size_t i = 0; person && i < person->n_tokens; i++) {
        const PortalToken *t = &person->tokens[i];

        if (t->grant == grant && digest_equal(&t->digest, digest))
            return t;
        sibling = t->grant == grant ? t : sibling;
    }
    return sibling;
}

static bool has_lost_anything(const Person *old, const Person *new) {
    for (size_t i = 0; i < old->n_tokens; i++)
        if (!find_in(new, old->tokens[i].grant, &old->tokens[i].digest))
            return true;
    return !slice_equal(buffer_slice(&old->claims), buffer_slice(&new->claims)) ||
           old->until != new->until || old->removed != new->removed || old->is_gone != new->is_gone;
}

static void take_line(People *p, Slice text) {
    AUTO_JSON json_object *line = json_parse(text);
    Slice user = json_get_bytes(line, "user");

    if (!p->has_format && !(p->has_format = json_get_int(line, "format") == LOGINS_FORMAT))
        log_limited("the portal's tokens do not count: its file of logins is damaged, or from a "
                    "later release");
    if (!p->has_format || user.size == 0)
        return;

    uint64_t tag = portal_tag_of(user);
    Person *old = TABLE_FIND(&p->by_tag, tag, Person, entry), *new = person_new(line);
    if (!new || (old ? has_lost_anything(old, new) : new->removed > 0))
        task_run_next_turn(&p->withdrawn);
    if (old)
        forget(p, old);
    if (new) {
        list_append(&p->all, &new->node);
        table_insert(&p->by_tag, &new->entry, tag);
    }
}

static void drop_file(People *p) {
    LIST_FOREACH(Person, person, &p->all, node)
        forget(p, person);
    fd_close(&p->file);
    buffer_clear(&p->unfinished);
    p->has_format = false;
}

static void read_on(People *p) {
    AUTO_FREE char *path = path_join(p->folder, LOGINS_FILE);
    struct stat ours, named;

    if (!path || fstat(p->file, &ours) < 0 || stat(path, &named) < 0 ||
        ours.st_ino != named.st_ino) {
        int fd = path ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;

        if (p->file >= 0)
            task_run_next_turn(&p->withdrawn);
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

    /* What has been missed may be a revocation. The next look begins anew. */
    if (r < 0 || p->unfinished.failed) {
        log_limited("cannot read the portal's file of logins: %s", strerror(r < 0 ? -r : ENOMEM));
        drop_file(p);
        task_run_next_turn(&p->withdrawn);
    }
}

static void on_change(Task *task) {
    People *p = CONTAINER_OF(task, People, changes.task);
    char events[4096];

    while (read(p->changes.fd, events, sizeof events) > 0)
        continue;
    p->changes.ready = 0;
    read_on(p);
}

void people_init(People *p, const char *folder, void (*withdrawn)(Task *task)) {
    *p = (People){folder, .file = -1};
    list_init(&p->all);
    watch_init(&p->changes, on_change);
    task_init(&p->withdrawn, withdrawn);
}

bool people_exist(const People *p) {
    AUTO_FREE char *path = p->folder ? path_join(p->folder, LOGINS_FILE) : NULL;

    return path && access(path, F_OK) == 0;
}

void people_open(People *p) {
    if (p->changes.fd >= 0)
        return;

    AUTO_CLOSE int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    int r = !p->folder ? -ENOENT
            : fd < 0 || inotify_add_watch(fd, p->folder, IN_MODIFY | IN_MOVED_TO | IN_DELETE) < 0
                ? -errno
                : watch_open(&p->changes, fd_take(&fd), EPOLLIN);
    if (r < 0)
        log_errno(r, "the portal's tokens do not count: cannot watch its file of logins");
    else
        read_on(p);
}

void people_close(People *p) {
    drop_file(p);
    table_clear(&p->by_tag);
    watch_close(&p->changes);
    task_cancel(&p->withdrawn);
}

const Person *people_find(People *p, Slice user) {
    return list_empty(&p->all) ? NULL : TABLE_FIND(&p->by_tag, portal_tag_of(user), Person, entry);
}

const PortalToken *people_find_token(People *p, Slice token, const Digest *digest,
                                     const Person **person) {
    uint64_t tag, grant;

    if (p->changes.fd < 0 || !portal_token_parse(token, &tag, &grant))
        return NULL;

    const PortalToken *found =
        find_in(*person = TABLE_FIND(&p->by_tag, tag, Person, entry), grant, digest);
    if (found && digest_equal(&found->digest, digest))
        return found;
    read_on(p);
    return find_in(*person = TABLE_FIND(&p->by_tag, tag, Person, entry), grant, digest);
}
