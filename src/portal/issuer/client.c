#include "portal/issuer/client.h"

#include <time.h>

#include "lib/base/base64.h"
#include "lib/base/ip-address.h"
#include "lib/base/secret.h"
#include "lib/base/text.h"
#include "lib/db/db.h"
#include "lib/http-client/fetch.h"
#include "lib/http/form.h"
#include "lib/http/redirect.h"
#include "lib/json/json-scanner.h"
#include "portal/store/settings.h"

#define REDIRECT_URIS_MAX 10
#define NAME_SIZE_MAX 100
#define ID_SIZE_MAX 512

/* Anyone may register, so clients that nobody has approved are limited, and expire soon. */
#define UNUSED_MAX "2000"
#define UNUSED_FROM_ONE_ADDRESS_MAX "500"
#define UNUSED_SECONDS DAY_SECONDS
#define USED_SECONDS (365 * DAY_SECONDS)

void client_refuse(PortalRequest *req, int status, const char *error, const char *description) {
    json_object *answer = scratch_object();

    jtree_put_string(answer, "error", error);
    jtree_put_string(answer, "error_description", description);
    if (status == 401)
        buffer_printf(&req->headers, "WWW-Authenticate: Basic realm=\"" PACKAGE_NAME "\"\r\n");
    portal_request_json(req, status, answer);
}

static json_object *parse_object(Slice text) {
    json_object *value =
        jtext_is_valid(slice_trim(text)) ? scratch_json(jtree_parse(slice_trim(text))) : NULL;

    return json_object_is_type(value, json_type_object) ? value : NULL;
}

static const char *name_in(json_object *metadata) {
    Slice whole = slice_trim(jtree_get_bytes(metadata, "client_name")),
          name = slice_head(whole, NAME_SIZE_MAX);
    Buffer text = {0};

    while (name.size > 0 && name.size < whole.size && (whole.data[name.size] & 0xc0) == 0x80)
        name.size--;
    text_write_escaped(&text, name.size > 0 ? name : SLICE("An app with no name"));
    return scratch_take_buffer(&text);
}

static const char *redirect_uris_fault(json_object *uris) {
    if (jtree_length(uris) == 0 || jtree_length(uris) > REDIRECT_URIS_MAX)
        return scratch_printf("redirect_uris must be a list of 1 to %d", REDIRECT_URIS_MAX);
    for (size_t i = 0; i < jtree_length(uris); i++) {
        json_object *uri = json_object_array_get_idx(uris, i);
        const char *text = json_object_get_string(uri) ?: "";
        const char *fault =
            redirect_uri_fault((size_t)json_object_get_string_len(uri) == strlen(text) ? text : "");

        if (fault)
            return scratch_printf("each of redirect_uris %s", fault);
    }
    return NULL;
}

static void store(PortalRequest *req, json_object *answer) {
    const char *secret = jtree_get_string(answer, "client_secret"),
               *address = scratch_take(slice_dup(req->head.remote_address));

    db_begin();
    db_run("INSERT INTO clients VALUES ($1, $2, $3, $4, $5, 0, $6, $7)",
           jtree_get_string(answer, "client_id"), *secret ? scratch_hash(secret) : "",
           jtree_get_string(answer, "client_name"),
           scratch_json_text(jtree_member(answer, "redirect_uris", json_type_array)), address,
           scratch_number(time(NULL) + UNUSED_SECONDS), scratch_number(db_serial()));
    db_run("DELETE FROM clients WHERE is_used = 0 AND address = $1 AND serial <= (SELECT serial "
           "FROM clients WHERE is_used = 0 AND address = $1 ORDER BY serial DESC LIMIT 1 "
           "OFFSET " UNUSED_FROM_ONE_ADDRESS_MAX ")",
           address);
    db_run("DELETE FROM clients WHERE is_used = 0 AND serial <= (SELECT serial FROM clients WHERE "
           "is_used = 0 ORDER BY serial DESC LIMIT 1 OFFSET " UNUSED_MAX ")");
    db_commit();
}

/* Other requested metadata, such as grant types, is ignored. The response shows what applies. */
void client_register(PortalRequest *req) {
    json_object *requested = parse_object(buffer_slice(&req->body)), *answer = scratch_object();
    json_object *uris = jtree_member(requested, "redirect_uris", json_type_array);
    const char *method = jtree_get_string(requested, "token_endpoint_auth_method");
    bool has_secret =
        strcmp(method, "client_secret_basic") == 0 || strcmp(method, "client_secret_post") == 0;

    if (!requested || redirect_uris_fault(uris)) {
        client_refuse(req, 400, requested ? "invalid_redirect_uri" : "invalid_client_metadata",
                      requested ? redirect_uris_fault(uris) : "the body must be a JSON object");
        return;
    }
    jtree_put_string(answer, "client_id",
                     scratch_printf("%.32s", scratch_hash(secret_make().text)));
    jtree_put_int(answer, "client_id_issued_at", time(NULL));
    jtree_put_string(answer, "client_name", name_in(requested));
    jtree_share(answer, "redirect_uris", uris);
    jtree_put_strv(answer, "grant_types", (char *[]){"authorization_code", "refresh_token", NULL});
    jtree_put_strv(answer, "response_types", (char *[]){"code", NULL});
    jtree_put_string(answer, "token_endpoint_auth_method", has_secret ? method : "none");
    if (has_secret) {
        jtree_put_string(answer, "client_secret", secret_make().text);
        jtree_put_int(answer, "client_secret_expires_at", 0);
    }
    store(req, answer);
    portal_request_json(req, 201, answer);
}

bool client_has_document(const char *id) {
    return strstr(id, "://");
}

static json_object *find_registered(const char *id) {
    return db_row("SELECT * FROM clients WHERE id = $1 AND expires > $2", id,
                  scratch_number(time(NULL)));
}

const char *client_id_fault(const char *id) {
    IpAddress address;
    Url url;

    if (!client_has_document(id))
        return find_registered(id) ? NULL
                                   : "it is not registered here, or no longer. Remove this server "
                                     "from the app, and add it again";
    if (strlen(id) > ID_SIZE_MAX || strchr(id, '#') ||
        !url_parse(url_without_query(slice_of(id)), &url) || !slice_is(url.scheme, "https") ||
        url.path.size <= 1 || strstr(id, "/./") || strstr(id, "/../"))
        return "its id is no https URL with a path";
    if (authority_is_loopback(&url.authority) ||
        (ip_address_parse(url.authority.host, &address) && !ip_address_is_public(&address)))
        return "its metadata is not at a public address";
    return NULL;
}

static json_object *fetch_document(const char *id, const char **problem) {
    CLEANUP(http_document_clear) HttpDocument fetched = {0};
    Buffer why = {0};
    bool is_there =
        http_fetch(&(HttpClientRequest){.url = id,
                                        .headers = (char *[]){"Accept: application/json", NULL},
                                        .is_untrusted = true},
                   &fetched, &why);
    json_object *document = parse_object(buffer_slice(&fetched.body)), *client = scratch_object();

    *problem = scratch_printf("its metadata cannot be fetched: %s", scratch_take_buffer(&why));
    if (!is_there)
        return NULL;
    *problem = "its metadata is not a JSON object with that client_id";
    if (!slice_is(jtree_get_bytes(document, "client_id"), id))
        return NULL;
    jtree_put_string(client, "id", id);
    jtree_put_string(client, "name", name_in(document));
    jtree_share(client, "redirectUris", jtree_member(document, "redirect_uris", json_type_array));
    return client;
}

json_object *client_find(const char *id, const char **problem) {
    if ((*problem = client_id_fault(id)))
        return NULL;
    if (client_has_document(id))
        return fetch_document(id, problem);

    json_object *client = find_registered(id);
    jtree_put(client, "redirectUris", jtree_parse(jtree_get_bytes(client, "redirect_uris")));
    *problem = "it is not registered here";
    return client;
}

void client_note_use(const char *id) {
    db_begin();
    db_run("UPDATE clients SET is_used = 1, expires = $2 WHERE id = $1", id,
           scratch_number(time(NULL) + USED_SECONDS));
    db_commit();
}

void clients_expire(void) {
    db_begin();
    db_run("DELETE FROM clients WHERE expires <= $1", scratch_number(time(NULL)));
    db_commit();
}

/* The id and the secret are both form-encoded. */
static void read_basic(Slice header, const char **id, const char **secret) {
    AUTO_BUFFER Buffer pair = {0};
    Slice scheme, first;

    if (!slice_split(&header, ' ', &scheme) || !slice_is_nocase(scheme, "Basic") ||
        !base64_decode(slice_trim(header), BASE64_PADDED, &pair))
        return;

    Slice second = buffer_slice(&pair);
    slice_split(&second, ':', &first);
    *id = scratch_take(form_get(slice_of(scratch_printf("a=%.*s", SLICE_ARGS(first))), "a")) ?: "";
    *secret =
        scratch_take(form_get(slice_of(scratch_printf("a=%.*s", SLICE_ARGS(second))), "a")) ?: "";
}

const char *client_authenticate(PortalRequest *req, const char *usual) {
    const char *id = portal_request_field(req, "client_id"),
               *secret = portal_request_field(req, "client_secret");

    read_basic(req->head.authorization, &id, &secret);
    id = *id ? id : usual;
    if (!*id || client_has_document(id))
        return id;

    json_object *client = text_is_printable(slice_of(id)) ? find_registered(id) : NULL;
    const char *hash = jtree_get_string(client, "secret");
    if (client && (!*hash || strcmp(hash, scratch_hash(secret)) == 0))
        return id;
    client_refuse(req, 401, "invalid_client",
                  client ? "the client's secret is wrong" : "the client is not registered");
    return NULL;
}
