#include "lib/config/pool-migration.h"

#include <errno.h>

#include "lib/base/strv.h"
#include "lib/config/dialect.h"
#include "lib/config/server-config.h"
#include "lib/json/json-text.h"

#define IGNORED "ignored: "

/* Text to insert at a position in the document. */
typedef struct Insertion {
    const char *at, *text;
} Insertion;

typedef struct Migration {
    Document document;
    bool has_auth;
    Buffer insertions, *changes;
} Migration;

bool pool_migration_is_due(const char *version) {
    return strverscmp(version, "0.2.0") < 0;
}

static void insert(Migration *m, const char *at, const char *text) {
    buffer_append(&m->insertions, (Slice){(const char *)&(Insertion){at, text}, sizeof(Insertion)});
}

/* Near misses of these keys were errors before 0.2.0 too; ignoring one would widen access. */
static bool was_an_error(const char *restriction) {
    return strv_contains((char *[]){"allow", "tools", "users", NULL}, restriction);
}

/* Returns true if a key that releases before 0.2.0 ignored is an error now. */
static bool has_become_an_error(const char *key, bool is_top) {
    const char *meant = server_config_find_restriction(key);

    if (!meant)
        return !is_top && server_config_find_synonym(key);
    if (is_top)
        return strcmp(key, "maxProcesses") != 0;
    return !was_an_error(meant) &&
           (!server_config_has_key(key) || MATCHES_ANY(key, "network", "deny"));
}

static void disarm_near_misses(Migration *m, const char *name, Slice object, bool is_top) {
    AUTO_MEMBERS ConfigMembers members = members_of(&m->document, name, object);

    for (ConfigMember key; members_next(&members, &key);) {
        if (!has_become_an_error(key.key, is_top) || dialect_is_entry_key(&key) ||
            dialect_is_entry(key.value))
            continue;
        insert(m, key.place.data + 1, IGNORED);
        buffer_printf(
            m->changes,
            "%s: \"%s\" did nothing and would now be an error, so it has become \"" IGNORED
            "%s\"\n",
            name, key.key, key.key);
    }
}

/* Before 0.2.0, an entry's sandbox replaced that of `defaults` instead of merging with it. */
static void keep_from_merging(Migration *m, const ConfigMember *entry, Slice own, Slice defaults) {
    static const char *const keys[][2] = {{"read", "\"read\": [], "},
                                          {"write", "\"write\": [], "},
                                          {"network", "\"network\": true, "}};
    size_t before = m->insertions.size;

    for (size_t i = 0; i < ELEMENTSOF(keys); i++) {
        if (!jtext_find(defaults, keys[i][0]).data || jtext_find(own, keys[i][0]).data)
            continue;
        if (!jtext_is_object(own) && m->insertions.size == before)
            insert(m, own.data, "{");
        insert(m, own.data + jtext_is_object(own), keys[i][1]);
        buffer_printf(m->changes,
                      "%s: its sandbox now says that it does not have the \"%s\" of defaults; take "
                      "that key out to give it that\n",
                      entry->key, keys[i][0]);
    }
    if (!jtext_is_object(own) && m->insertions.size > before) {
        insert(m, own.data, "} /* was ");
        insert(m, own.data + own.size, " */");
    }
}

static void migrate_entry(Migration *m, const ConfigMember *entry) {
    Slice own = jtext_find(entry->value, "sandbox"),
          defaults = jtext_find(jtext_find(m->document.root, "defaults"), "sandbox");

    if (m->has_auth && !own.data && !defaults.data && !dialect_is_remote(entry->value)) {
        insert(m, entry->value.data + 1, " \"sandbox\": false,");
        buffer_printf(m->changes,
                      "%s: it now says \"sandbox\": false, and so can still read the files of "
                      "every user and server of its pool; take that out to give it a sandbox\n",
                      entry->key);
    } else if (slice_is(own, "true") || jtext_is_object(own))
        keep_from_merging(m, entry, own, defaults);
    disarm_near_misses(m, entry->key, entry->value, false);
}

static void migrate_entries(Migration *m, Slice servers) {
    AUTO_MEMBERS ConfigMembers members = members_of(&m->document, "servers", servers);

    for (ConfigMember entry; members_next(&members, &entry);)
        if (dialect_is_entry(entry.value))
            migrate_entry(m, &entry);
}

static bool is_clients_file(Slice root) {
    for (Slice rest = jtext_inside(root), key; (key = jtext_take_token(&rest)).data;
         jtext_take_token(&rest)) {
        AUTO_FREE char *name = jtext_string_dup(key);

        if (name && dialect_marks_clients_file(name, SLICE_NONE))
            return true;
    }
    return false;
}

static void migrate_file(Migration *m) {
    Slice root = m->document.root, first = jtext_find(root, "mcpServers"),
          second = jtext_find(root, "servers");
    const char *key;

    if (!is_clients_file(root))
        disarm_near_misses(m, "the file", root, true);
    disarm_near_misses(m, "defaults", jtext_find(root, "defaults"), false);
    if (!first.data && !second.data && !(first = dialect_find_servers(root, &key)).data)
        first = root;
    migrate_entries(m, first);
    migrate_entries(m, second);
}

/* Insertions at the same position keep their order. */
static int compare_places(const void *a, const void *b, void *all) {
    const Insertion *first = (Insertion *)all + *(const size_t *)a,
                    *second = (Insertion *)all + *(const size_t *)b;

    return first->at != second->at ? (first->at > second->at ? 1 : -1)
                                   : (first > second) - (first < second);
}

/* The document is `text` with its comments blanked out, so offsets are the same in both. */
static void write_text(Buffer *out, const Migration *m, Slice text) {
    Insertion *all = (Insertion *)m->insertions.data;
    size_t count = m->insertions.size / sizeof *all, done = 0;
    AUTO_FREE size_t *order = calloc(count, sizeof *order);

    if (!order) {
        out->failed = true;
        return;
    }
    for (size_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, compare_places, all);
    for (size_t i = 0; i < count; i++) {
        size_t offset = (size_t)(all[order[i]].at - m->document.text.data);

        buffer_append(out, slice_take(&text, offset - done));
        buffer_append(out, slice_of(all[order[i]].text));
        done = offset;
    }
    buffer_append(out, text);
}

int pool_migration_rewrite(Slice bytes, bool has_auth, Buffer *out, Buffer *changes) {
    Report report = {.hide_warnings = true, .hide_errors = true};
    Migration m = {.has_auth = has_auth, .changes = changes};
    AUTO_BUFFER Buffer text = {0};
    int r = 0;

    if (document_parse(&m.document, "", bytes, &report) && (r = document_decode(bytes, &text)) == 0)
        migrate_file(&m);
    if (m.insertions.size > 0)
        write_text(out, &m, buffer_slice(&text));
    if (m.insertions.failed || out->failed || changes->failed)
        r = -ENOMEM;
    buffer_clear(&m.insertions);
    document_clear(&m.document);
    return r;
}
