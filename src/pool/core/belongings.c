#include "pool/core/belongings.h"

#include <errno.h>

#include "base/clock.h"
#include "base/strv.h"
#include "protocol/link/connect-link.h"
#include "protocol/link/keeper-link.h"

void belongings_init(BelongingsSet *set) {
    *set = (BelongingsSet){0};
    list_init(&set->all);
}

static void empty(Belongings *b) {
    strv_clear(&b->values);
    free(TAKE_PTR(b->destination));
    free(TAKE_PTR(b->account));
    free(TAKE_PTR(b->token));
    free(TAKE_PTR(b->url));
}

static void forget(BelongingsSet *set, Belongings *b) {
    table_remove(&set->by_owner, &b->entry);
    list_remove(&b->node);
    empty(b);
    free(b->refusal);
    free(b->user);
    free(b);
}

void belongings_clear(BelongingsSet *set) {
    LIST_FOREACH(Belongings, b, &set->all, node)
        forget(set, b);
    table_clear(&set->by_owner);
}

static Belongings *find(BelongingsSet *set, const Digest *owner) {
    Belongings *b = TABLE_FIND(&set->by_owner, digest_key(owner), Belongings, entry);

    return b && digest_equal(&b->owner, owner) ? b : NULL;
}

const Belongings *belongings_find(BelongingsSet *set, const Digest *owner) {
    return find(set, owner);
}

static Belongings *find_or_add(BelongingsSet *set, Slice user) {
    Digest owner = digest_of(user);
    Belongings *b = find(set, &owner);

    if (b || !(b = calloc(1, sizeof *b)))
        return b;
    if (!(b->user = slice_dup(user))) {
        free(b);
        return NULL;
    }
    b->owner = owner;
    list_init(&b->node);
    list_append(&set->all, &b->node);
    table_insert(&set->by_owner, &b->entry, digest_key(&owner));
    return b;
}

static int push(char ***list, const char *first, const char *second, const char *third) {
    AUTO_BUFFER Buffer text = {0};

    buffer_printf(&text, "%s%s%s", first, second, third);
    return text.failed ? -ENOMEM : strv_push(list, buffer_slice(&text));
}

static int replace(Belongings *b, json_object *person) {
    Slice account = json_get_bytes(person, "account"), token = json_get_bytes(person, "token");
    AUTO_STRV char **values = NULL;
    int r = 0;

    JSON_FOREACH(value, json_member(person, "values", json_type_array))
        r = r ?: push(&values, USER_VALUE_PREFIX, json_object_get_string(value), "");
    b->has_changed = !strv_equal(values, b->values) ||
                     (values && !slice_is(json_get_bytes(person, "destination"), b->destination)) ||
                     !slice_equal(account, slice_of(b->account));
    b->has_new_token = !slice_equal(token, slice_of(b->token));
    if (b->has_changed || b->has_new_token) {
        b->has_changed |= b->refusal != NULL;
        b->are_taken &= !b->has_changed;
        free(TAKE_PTR(b->refusal));
    }
    empty(b);
    b->values = TAKE_PTR(values);
    if (!(b->destination = strdup(json_get_string(person, "destination"))))
        return -ENOMEM;
    if (account.size > 0 &&
        (!(b->token = slice_dup(token)) || !(b->url = strdup(json_get_string(person, "url"))) ||
         !(b->account = slice_dup(account))))
        return -ENOMEM;
    return r;
}

int belongings_update(BelongingsSet *set, json_object *people, bool is_all) {
    int r = 0;

    JSON_FOREACH(person, people) {
        Belongings *b = find_or_add(set, json_get_bytes(person, "user"));

        if (!b || replace(b, person) < 0)
            r = -ENOMEM;
        if (b) {
            b->is_listed = true;
            b->is_unproven |= b->has_changed && !is_all;
        }
    }
    LIST_FOREACH(Belongings, b, &set->all, node)
        if (is_all && !b->is_listed)
            replace(b, NULL);
    return r;
}

void belongings_settle(BelongingsSet *set) {
    LIST_FOREACH(Belongings, b, &set->all, node) {
        b->is_listed = b->has_changed = b->has_new_token = false;
        if (!b->values && !b->account)
            forget(set, b);
    }
}

static void mix_in(Credentials *c, Slice bytes) {
    c->digest = digest_of_list((Slice[]){digest_slice(&c->digest), bytes}, 2);
}

/* A process has only a placeholder of one that is injected, and so stays the same whatever that is.
 */
static int lend_value(const Belongings *b, const char *name, bool is_injected, Credentials *c) {
    AUTO_BUFFER Buffer key = {0};

    buffer_printf(&key, USER_VALUE_PREFIX "%s", name);

    const char *value = strv_env_get(b->values, buffer_slice(&key));
    c->is_lacking |= !value;
    mix_in(c, is_injected ? SLICE_NONE : slice_of(value));
    return key.failed ? -ENOMEM : value ? push(&c->env, key.data, "=", value) : 0;
}

void belongings_note_start(BelongingsSet *set, const Digest *owner) {
    Belongings *b = find(set, owner);

    if (!b || b->refusal)
        return;
    b->is_unproven = false;
    set->last_worked = *owner;
    list_prepend(&set->all, &b->node);
}

bool belongings_note_doubt(BelongingsSet *set, const Digest *owner) {
    Belongings *b = find(set, owner);

    if (!b || (b->doubted_at > 0 && clock_now() - b->doubted_at < RETRIAL_TIME))
        return false;
    b->doubted_at = clock_now();
    return true;
}

void belongings_note_untried(BelongingsSet *set, const Digest *owner) {
    Belongings *b = find(set, owner);

    if (b && !b->refusal)
        b->is_unproven = true;
}

void belongings_put_first(BelongingsSet *set, const Digest *owner) {
    Belongings *b = find(set, owner);

    if (b)
        list_prepend(&set->all, &b->node);
}

void belongings_put_last(BelongingsSet *set, const Digest *owner) {
    Belongings *b = find(set, owner);

    if (b)
        list_append(&set->all, &b->node);
}

bool belongings_note_verdict(BelongingsSet *set, const Digest *owner, const char *refusal) {
    Belongings *b = find(set, owner);

    if (!b)
        return false;

    bool was_refused = b->refusal;
    free(b->refusal);
    b->refusal = refusal ? strdup(refusal) : NULL;
    b->refused_at = clock_now();
    b->are_taken = !refusal;
    if (refusal)
        list_append(&set->all, &b->node);
    else
        belongings_note_start(set, owner);
    return was_refused != (b->refusal != NULL);
}

int belongings_lend_for_check(BelongingsSet *set, const ServerConfig *config, Slice user,
                              Credentials *c) {
    const AccessConfig *access = &config->access;

    if (!access_is_personal(access))
        return 0;

    /* Two people with the same values still get a process each. */
    c->owner = digest_of(user);
    mix_in(c, digest_slice(&c->owner));

    static const Belongings nothing;
    const Belongings *b = find(set, &c->owner) ?: &nothing;
    int r = 0;
    /* A reload reaches the pool and the portal one after the other. */
    if (access->user_values &&
        !slice_is(json_get_bytes(config->personal, "destination"), b->destination))
        b = &nothing;
    for (char **name = access->user_values; r == 0 && name && *name; name++)
        r = lend_value(b, *name, strv_contains(access->injected_values, *name), c);
    if (access->has_oauth) {
        c->is_lacking |= !b->account ||
                         !slice_is(slice_of(strv_env_get(config->env, SLICE(CONNECT_URL))), b->url);
        mix_in(c, slice_of(b->account));
        r = r ?: b->account ? push(&c->env, CONNECT_TOKEN, "=", b->token) : 0;
    }
    if (c->is_lacking)
        c->digest = c->owner;
    return r;
}

int belongings_lend(BelongingsSet *set, const ServerConfig *config, Slice user, Credentials *c) {
    int r = belongings_lend_for_check(set, config, user, c);
    const Belongings *b = access_is_personal(&config->access) ? find(set, &c->owner) : NULL;

    if (b && b->refusal) {
        c->is_lacking = true;
        c->digest = c->owner;
    }
    return r;
}
