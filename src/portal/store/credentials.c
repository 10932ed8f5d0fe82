#include "portal/store/credentials.h"

#include <time.h>

#include "base/log.h"
#include "base/text.h"
#include "job/db.h"
#include "portal/store/changes.h"
#include "portal/store/vault.h"

static const char *context_of(const CredentialName *n) {
    return scratch_printf("%s\n%s\n%s", n->owner, n->server, n->name);
}

const char *credential_fault(json_object *field, const char *value) {
    if (!*value)
        return "It is empty.";
    if (strlen(value) > CREDENTIAL_SIZE_MAX)
        return scratch_printf("It may have at most %d bytes.", CREDENTIAL_SIZE_MAX);
    if (!text_is_printable(slice_of(value)))
        return "It must be one line of text, with no control character.";
    return json_get_bool(field, "isOperand") && value[0] == '-'
               ? "It must not begin with a dash, since the server would take it for an option."
               : NULL;
}

void credential_save(const CredentialName *n, const char *value, int64_t refresh_at) {
    db_begin();
    credentials_remove(n);
    db_run("INSERT INTO credentials VALUES ($1, $2, $3, $4, $5, $6, 0)", n->owner, n->server,
           n->name, vault_seal(value, context_of(n)), scratch_number(time(NULL)),
           scratch_number(refresh_at));
    if (*n->owner)
        change_note_credentials(n->owner);
    db_commit();
}

const char *credential_read(const CredentialName *n) {
    json_object *row =
        db_row("SELECT sealed FROM credentials WHERE owner = $1 AND server = $2 AND name = $3",
               n->owner, n->server, n->name);
    const char *value = row ? vault_open(json_get_string(row, "sealed"), context_of(n)) : NULL;

    if (row && !value)
        log_warning("%s's credential %s for server \"%s\" is damaged, and must be given again",
                    n->owner, n->name, n->server);
    return value;
}

size_t credentials_remove(const CredentialName *n) {
    db_begin();

    size_t count = json_length(db_rows("DELETE FROM credentials WHERE owner = $1 AND server = $2 "
                                       "AND (name = $3 OR $3 = '') RETURNING name",
                                       n->owner, n->server, n->name ?: ""));
    if (count > 0 && *n->owner)
        change_note_credentials(n->owner);
    db_commit();
    return count;
}

json_object *credentials_list(const char *owner) {
    return db_rows("SELECT owner AS \"user\", server, name, saved FROM credentials WHERE owner <> "
                   "'' AND (owner = $1 OR $1 = '') ORDER BY owner, server, name",
                   owner);
}

json_object *credential_read_grant(const char *owner, json_object *server) {
    Slice url = json_get_bytes(json_member(server, "oauth", json_type_object), "url");
    json_object *grant = scratch_json(json_parse(slice_of(credential_read(
        &(CredentialName){owner, json_get_string(server, "name"), CREDENTIAL_OAUTH}))));

    return url.size > 0 && slice_equal(json_get_bytes(grant, "url"), url) ? grant : NULL;
}
