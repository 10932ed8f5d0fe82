#include "injector/swap.h"

#include "lib/base/base64.h"
#include "lib/base/text.h"
#include "lib/http/form.h"
#include "lib/http/host-list.h"
#include "lib/http/url.h"

static bool is_for_host(const Swap *s, const InjectedKey *key) {
    return key->value && host_list_has(key->rule.hosts, slice_of(s->host), s->port);
}

/* Returns the key if `text` is its placeholder and `place` is right for it, or else `text`. */
static Slice swap_whole(const Swap *s, bool is_parameter, Slice place, Slice text) {
    for (const InjectedKey *key = s->keyring->keys; key < s->keyring->keys + s->keyring->n_keys;
         key++)
        if (is_for_host(s, key) && slice_is(text, key->placeholder) &&
            key->rule.is_parameter == is_parameter &&
            (is_parameter ? slice_is(place, key->rule.name)
                          : slice_is_nocase(place, key->rule.name)))
            return slice_of(key->value);
    return text;
}

static void note_leftovers(const Swap *s, const char *kind, Slice place, Slice text) {
    for (const InjectedKey *key = s->keyring->keys; key < s->keyring->keys + s->keyring->n_keys;
         key++) {
        if (s->note->size > 0 || text.size == 0 || !is_for_host(s, key) ||
            !memmem(text.data, text.size, key->placeholder, strlen(key->placeholder)))
            continue;
        buffer_printf(s->note,
                      "is sent the placeholder of %s in the %s %.*s. The key goes only into the "
                      "%s %s, as the "
                      "whole credential (sandbox.secrets)",
                      key->rule.variable, kind, SLICE_ARGS(slice_head(place, 40)),
                      key->rule.is_parameter ? "parameter" : "header", key->rule.name);
    }
}

static void write_parameter(const Swap *s, Slice query, Slice pair, Buffer *out) {
    Slice value = pair, name;

    slice_split(&value, '=', &name);

    Slice key = swap_whole(s, true, name, value);
    AUTO_FREE char *own_name = key.data != value.data ? slice_dup(name) : NULL,
                   *only = own_name ? form_get(query, own_name) : NULL;
    if (!only) {
        note_leftovers(s, "parameter", name, value);
        buffer_append(out, pair);
        return;
    }
    buffer_printf(out, "%s=", own_name);
    form_write_text(out, key);
}

void swap_write_target(const Swap *s, Buffer *out) {
    Slice query = buffer_slice(&s->head->start), path, pair;
    bool has_more = !strchr(buffer_string(&s->head->start), '#') && slice_split(&query, '?', &path);

    buffer_append(out, has_more ? path : buffer_slice(&s->head->start));
    for (Slice rest = query; has_more;) {
        buffer_append_char(out, rest.data == query.data ? '?' : '&');
        has_more = slice_split(&rest, '&', &pair);
        write_parameter(s, query, pair, out);
    }
}

/* The key may be the user name or the password. */
static bool swap_basic(const Swap *s, Slice place, Slice encoded, Buffer *out) {
    AUTO_BUFFER Buffer given = {0}, swapped = {0}, real = {0}, shown = {0};
    Slice user;

    if (!base64_decode(encoded, BASE64_PADDED, &given) ||
        strlen(buffer_string(&given)) != given.size)
        return false;

    Slice password = buffer_slice(&given);
    bool has_colon = slice_split(&password, ':', &user);
    buffer_append(&swapped, swap_whole(s, false, place, user));
    buffer_append(&swapped, has_colon ? SLICE(":") : SLICE_NONE);
    buffer_append(&swapped, swap_whole(s, false, place, password));
    if (swapped.failed || slice_equal(buffer_slice(&swapped), buffer_slice(&given)))
        return false;

    base64_encode(&real, buffer_slice(&swapped), BASE64_PADDED);
    buffer_append(&shown, encoded);
    alias_clear(s->sent);
    if (alias_init(s->sent, &real, &shown) < 0)
        return false;
    buffer_append(out, slice_of(s->sent->real));
    return true;
}

/* A credential stands alone, or after a scheme such as "Bearer". */
static bool swap_credential(const Swap *s, const HttpField *field, Buffer *out) {
    Slice credential = field->value, scheme;

    if (!slice_split(&credential, ' ', &scheme)) {
        credential = scheme;
        scheme = SLICE_NONE;
    } else if (header_name_is_valid(scheme)) {
        buffer_printf(out, "%.*s ", SLICE_ARGS(scheme));
    } else
        return false;

    Slice key = swap_whole(s, false, field->name, credential);
    if (key.data == credential.data)
        return slice_is_nocase(scheme, "Basic") && swap_basic(s, field->name, credential, out);
    buffer_append(out, key);
    return true;
}

static bool is_named_by_a_rule(const Swap *s, const HttpField *field) {
    Slice value;

    for (const InjectedKey *key = s->keyring->keys; key < s->keyring->keys + s->keyring->n_keys;
         key++)
        if (!key->rule.is_parameter && slice_is_nocase(field->name, key->rule.name))
            return http_head_find(s->head, key->rule.name, &value) == 1;
    return false;
}

void swap_write_field(const Swap *s, const HttpField *field, Buffer *out) {
    AUTO_BUFFER Buffer value = {0};
    bool is_swapped = is_named_by_a_rule(s, field) && swap_credential(s, field, &value);

    if (!is_swapped)
        note_leftovers(s, "header", field->name, field->value);
    http_write_field(out, field->name, is_swapped ? buffer_slice(&value) : field->value);
    out->failed |= value.failed;
}
