#include "pool/store/pin-store.h"

#include <errno.h>

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/json/json-digest.h"
#include "lib/json/json-scanner.h"
#include "lib/json/json-text.h"
#include "lib/json/json-tree.h"
#include "lib/json/json-writer.h"

#define FILE_SIZE_MAX (64 * MIB)

/* Records that a server has been seen, that a tool is trusted, or a name's latest definition. */
typedef struct Pin {
    List node;
    TableEntry entry;
    Digest digest;
    char text[];
} Pin;

static Digest digest_for(const char *kind, const char *server, Slice value) {
    Digest digest = jtext_digest(value, NULL);

    return digest_of_list((Slice[]){slice_of(kind), slice_of(server), digest_slice(&digest)}, 3);
}

Digest pin_digest(const char *server, Slice tool) {
    return digest_for("tool", server, tool);
}

static Pin *find(PinStore *s, Digest digest) {
    Pin *pin = TABLE_FIND(&s->by_digest, digest_key(&digest), Pin, entry);

    return pin && digest_equal(&pin->digest, &digest) ? pin : NULL;
}

static void pin_free(PinStore *s, Pin *pin) {
    table_remove(&s->by_digest, &pin->entry);
    list_remove(&pin->node);
    free(pin);
}

static bool put(PinStore *s, Digest digest, Slice text) {
    Pin *old = find(s, digest), *pin = calloc(1, sizeof *pin + text.size + 1);

    if (!pin)
        return false;
    if (old)
        pin_free(s, old);
    pin->digest = digest;
    slice_copy_to(pin->text, text);
    list_init(&pin->node);
    list_append(&s->all, &pin->node);
    table_insert(&s->by_digest, &pin->entry, digest_key(&digest));
    return true;
}

static int take_approval(PinStore *s, const char *server, Slice tools) {
    bool ok = put(s, digest_for("server", server, SLICE_NONE), SLICE_NONE);

    for (Slice rest = jtext_items(tools), tool; ok && (tool = jtext_take_token(&rest)).data;)
        ok = put(s, pin_digest(server, tool), SLICE_NONE) &&
             put(s, digest_for("name", server, jtext_find(tool, "name")), tool);
    return ok ? 0 : -ENOMEM;
}

static int take_line(PinStore *s, Slice line, bool is_first) {
    Slice object = jtext_is_valid(line) ? line : SLICE_NONE;
    AUTO_FREE char *server = jtext_string_dup(jtext_find(object, "server"));
    uint64_t format;

    if (is_first)
        return !decimal_parse(jtext_find(object, "format"), &format) ? -EBADMSG
               : format == PINS_FORMAT                               ? 0
                                                                     : -EPROTONOSUPPORT;
    if (!server || !jtext_is_array(jtext_find(object, "tools")))
        return -EBADMSG;
    return take_approval(s, server, jtext_find(object, "tools"));
}

/* A last line with no newline was cut off by a crash. It was never confirmed, so it is ignored. */
static int read_file(PinStore *s) {
    AUTO_BUFFER Buffer text = {0};
    int r = lseek(s->fd, 0, SEEK_SET) < 0 ? -errno : buffer_read_fd(&text, s->fd, FILE_SIZE_MAX);
    Slice rest = buffer_slice(&text), line;

    if (r < 0)
        return r;
    for (; r != -EPROTONOSUPPORT && slice_split(&rest, '\n', &line); s->size += line.size + 1)
        r = take_line(s, slice_trim(line), s->size == 0) ?: r;
    return r == 0 && s->size == 0 && text.size > 0 ? -EBADMSG : r;
}

void pin_store_init(PinStore *s) {
    *s = (PinStore){.fd = -1};
    list_init(&s->all);
}

void pin_store_clear(PinStore *s) {
    LIST_FOREACH(Pin, pin, &s->all, node)
        pin_free(s, pin);
    table_clear(&s->by_digest);
    fd_close(&s->fd);
    pin_store_init(s);
}

void pin_store_open(PinStore *s, int fd) {
    pin_store_clear(s);
    s->fd = MAX(fd, -1);
    if ((s->error = fd < 0 ? fd : read_file(s)) < 0)
        log_error("tools are withheld unless their approval can be read (pin): the file of "
                  "approvals %s%s",
                  s->error == -EBADMSG           ? "is damaged"
                  : s->error == -EPROTONOSUPPORT ? "is from a later release"
                                                 : "cannot be used: ",
                  s->error == -EBADMSG || s->error == -EPROTONOSUPPORT ? "" : strerror(-s->error));
}

bool pin_store_knows(PinStore *s, const char *server) {
    return s->error < 0 || find(s, digest_for("server", server, SLICE_NONE));
}

bool pin_store_trusts(PinStore *s, const Digest *tool) {
    return find(s, *tool);
}

Slice pin_store_latest(PinStore *s, const char *server, Slice name) {
    const Pin *pin = jtext_is_string(name) ? find(s, digest_for("name", server, name)) : NULL;

    return pin ? slice_of(pin->text) : SLICE_NONE;
}

static int append(PinStore *s, const char *server, Slice tools) {
    AUTO_BUFFER Buffer text = {0};

    if (s->size == 0)
        jwrite_line(&text, J_OBJECT(NULL, J_INT("format", PINS_FORMAT)));
    jwrite_line(&text, J_OBJECT(NULL, J_STRING("server", server), J_RAW("tools", tools)));
    if (text.failed || s->size + text.size > FILE_SIZE_MAX)
        return text.failed ? -ENOMEM : -EFBIG;

    ssize_t size = ftruncate(s->fd, (off_t)s->size) < 0
                       ? -1
                       : pwrite(s->fd, text.data, text.size, (off_t)s->size);
    if (size != (ssize_t)text.size)
        return size < 0 ? -errno : -ENOSPC;
    if (fdatasync(s->fd) < 0)
        return -errno;
    s->size += text.size;
    return 0;
}

int pin_store_approve(PinStore *s, const char *server, Slice tools) {
    /* A damaged line does not prevent further approvals. */
    if (s->error < 0 && s->error != -EBADMSG)
        return s->error;
    return (s->fd >= 0 ? append(s, server, tools) : 0) ?: take_approval(s, server, tools);
}
