#include "pool/core/user-credentials.h"

#include <errno.h>

#include "lib/base/clock.h"
#include "lib/base/strv.h"
#include "lib/contract/connect.h"
#include "lib/contract/keeper.h"

void user_credentials_init(UserCredentialsTable *set) {
    *set = (UserCredentialsTable){0};
    list_init(&set->all);
}

static void empty(UserCredentials *b) {
    strv_clear(&b->values);
    free(TAKE_PTR(b->destination));
    free(TAKE_PTR(b->account));
    free(TAKE_PTR(b->token));
    free(TAKE_PTR(b->url));
}

static void forget(UserCredentialsTable *set, UserCredentials *b) {
    table_remove(&set->by_owner, &b->entry);
    list_remove(&b->node);
    empty(b);
    free(b->refusal);
    free(b->user);
    free(b);
}

void user_credentials_clear(UserCredentialsTable *set) {
    LIST_FOREACH(UserCredentials, b, &set->all, node)
        forget(set, b);
    table_clear(&set->by_owner);
}

static UserCredentials *find(UserCredentialsTable *set, const Digest *owner) {
    UserCredentials *b = TABLE_FIND(&set->by_owner, digest_key(owner), UserCredentials, entry);

    return b && digest_equal(&b->owner, owner) ? b : NULL;
}

const UserCredentials *user_credentials_find(UserCredentialsTable *set, const Digest *owner) {
    return find(set, owner);
}

static UserCredentials *find_or_add(UserCredentialsTable *set, Slice user) {
    Digest owner = digest_of(user);
    UserCredentials *b = find(set, &owner);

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

static int replace(UserCredentials *b, json_object *person) {
    Slice account = jtree_get_bytes(person, "account"), token = jtree_get_bytes(person, "token");
    AUTO_STRV char **values = NULL;
    int r = 0;

    JTREE_FOREACH(value, jtree_member(person, "values", json_type_array))
        r = r ?: push(&values, USER_VALUE_PREFIX, json_object_get_string(value), "");
    b->has_changed =
        !strv_equal(values, b->values) ||
        (values && !slice_is(jtree_get_bytes(person, "destination"), b->destination)) ||
        !slice_equal(account, slice_of(b->account));
    b->has_new_token = !slice_equal(token, slice_of(b->token));
    if (b->has_changed || b->has_new_token) {
        b->has_changed |= b->refusal != NULL;
        b->are_accepted &= !b->has_changed;
        free(TAKE_PTR(b->refusal));
    }
    empty(b);
    b->values = TAKE_PTR(values);
    if (!(b->destination = strdup(jtree_get_string(person, "destination"))))
        return -ENOMEM;
    if (account.size > 0 &&
        (!(b->token = slice_dup(token)) || !(b->url = strdup(jtree_get_string(person, "url"))) ||
         !(b->account = slice_dup(account))))
        return -ENOMEM;
    return r;
}

int user_credentials_update(UserCredentialsTable *set, json_object *people, bool is_all) {
    int r = 0;

    JTREE_FOREACH(person, people) {
        UserCredentials *b = find_or_add(set, jtree_get_bytes(person, "user"));

        if (!b || replace(b, person) < 0)
            r = -ENOMEM;
        if (b) {
            b->is_listed = true;
            b->is_unproven |= b->has_changed && !is_all;
        }
    }
    LIST_FOREACH(UserCredentials, b, &set->all, node)
        if (is_all && !b->is_listed)
            replace(b, NULL);
    return r;
}

void user_credentials_settle(UserCredentialsTable *set) {
    LIST_FOREACH(UserCredentials, b, &set->all, node) {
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
static int apply_value(const UserCredentials *b, const char *name, bool is_injected,
                       Credentials *c) {
    AUTO_BUFFER Buffer key = {0};

    buffer_printf(&key, USER_VALUE_PREFIX "%s", name);

    const char *value = strv_env_get(b->values, buffer_slice(&key));
    c->is_lacking |= !value;
    mix_in(c, is_injected ? SLICE_NONE : slice_of(value));
    return key.failed ? -ENOMEM : value ? push(&c->env, key.data, "=", value) : 0;
}

void user_credentials_note_start(UserCredentialsTable *set, const Digest *owner) {
    UserCredentials *b = find(set, owner);

    if (!b || b->refusal)
        return;
    b->is_unproven = false;
    set->last_worked = *owner;
    list_prepend(&set->all, &b->node);
}

bool user_credentials_note_rejection(UserCredentialsTable *set, const Digest *owner) {
    UserCredentials *b = find(set, owner);

    if (!b || (b->rejected_at > 0 && clock_now() - b->rejected_at < CREDENTIALS_RETRY_TIME))
        return false;
    b->rejected_at = clock_now();
    return true;
}

void user_credentials_note_untried(UserCredentialsTable *set, const Digest *owner) {
    UserCredentials *b = find(set, owner);

    if (b && !b->refusal)
        b->is_unproven = true;
}

void user_credentials_put_first(UserCredentialsTable *set, const Digest *owner) {
    UserCredentials *b = find(set, owner);

    if (b)
        list_prepend(&set->all, &b->node);
}

void user_credentials_put_last(UserCredentialsTable *set, const Digest *owner) {
    UserCredentials *b = find(set, owner);

    if (b)
        list_append(&set->all, &b->node);
}

bool user_credentials_note_verdict(UserCredentialsTable *set, const Digest *owner,
                                   const char *refusal) {
    UserCredentials *b = find(set, owner);

    if (!b)
        return false;

    bool was_refused = b->refusal;
    free(b->refusal);
    b->refusal = refusal ? strdup(refusal) : NULL;
    b->refused_at = clock_now();
    b->are_accepted = !refusal;
    if (refusal)
        list_append(&set->all, &b->node);
    else
        user_credentials_note_start(set, owner);
    return was_refused != (b->refusal != NULL);
}

int user_credentials_apply_for_check(UserCredentialsTable *set, const ServerConfig *config,
                                     Slice user, Credentials *c) {
    const AccessConfig *access = &config->access;

    if (!access_is_personal(access))
        return 0;

    /* Two people with the same values still get a process each. */
    c->owner = digest_of(user);
    mix_in(c, digest_slice(&c->owner));

    static const UserCredentials nothing;
    const UserCredentials *b = find(set, &c->owner) ?: &nothing;
    int r = 0;
    /* A reload reaches the pool and the portal one after the other. */
    if (access->user_values &&
        !slice_is(jtree_get_bytes(config->personal, "destination"), b->destination))
        b = &nothing;
    for (char **name = access->user_values; r == 0 && name && *name; name++)
        r = apply_value(b, *name, strv_contains(access->injected_values, *name), c);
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

int user_credentials_apply(UserCredentialsTable *set, const ServerConfig *config, Slice user,
                           Credentials *c) {
    int r = user_credentials_apply_for_check(set, config, user, c);
    const UserCredentials *b = access_is_personal(&config->access) ? find(set, &c->owner) : NULL;

    if (b && b->refusal) {
        c->is_lacking = true;
        c->digest = c->owner;
    }
    return r;
}
