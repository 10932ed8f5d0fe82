/* Decides which of a server's results are cached, under which key, and who may get them. */
#include "lib/config/data-layout.h"
#include "lib/json/json-digest.h"
#include "lib/json/json-text.h"
#include "lib/json/json-writer.h"
#include "lib/mcp/revision.h"
#include "pool/core/secrets.h"
#include "pool/process/server-dirs.h"
#include "pool/service/service-private.h"

/* For so long after one process has listed before its first call, a spare's call may go first. */
#define CHECK_INTERVAL (300 * SECOND)

ClientProfile profile_of(const Service *service, bool is_stateless, Slice revision,
                         Slice capabilities) {
    const ServerConfig *config = &service->server.config;
    Digest declared = jtext_digest(capabilities.data ? capabilities : SLICE("{}"), "roots");

    /* A server may make its lists from the client's roots. */
    return (ClientProfile){
        !config->client_roots || !jtext_find(capabilities, "roots").data,
        digest_of_list(
            (Slice[]){is_stateless ? SLICE(REVISION_STATELESS) : revision, digest_slice(&declared)},
            2)};
}

ClientProfile profile_default(const Service *service) {
    return profile_of(service, false, SLICE("\"" REVISION_LATEST "\""), SLICE_NONE);
}

/* With no profile, this is the key for a legacy server that got the relay's own handshake. */
static ListCacheKey key_for(const Service *service, const Credentials *credentials,
                            const ClientProfile *profile) {
    return (ListCacheKey){
        service->server.config.name,
        digest_of_list(
            (Slice[]){digest_slice(&service->server.entry), digest_slice(&credentials->digest)}, 2),
        profile ? profile->digest : (Digest){{0}},
    };
}

/* What a process listed while its user's directories were empty, it would list for any user. */
static ListCacheKey common_key_for(const Service *service, const Credentials *credentials,
                                   const ClientProfile *profile) {
    return key_for(service, &(Credentials){.digest = credentials->common}, profile);
}

static bool has_own_key(const Credentials *credentials) {
    return !digest_is_zero(&credentials->person);
}

static const ListCacheEntry *find(Service *service, const Credentials *credentials,
                                  const ClientProfile *profile) {
    ListCacheKey key = key_for(service, credentials, profile);
    const ListCacheEntry *own = list_cache_find(service->services->list_cache, &key);

    if (own || !has_own_key(credentials))
        return own;
    key = common_key_for(service, credentials, profile);
    return list_cache_find(service->services->list_cache, &key);
}

static Slice find_list(Service *service, const ListCacheKey *key, ListKind kind) {
    const ListCacheEntry *entry = list_cache_find(service->services->list_cache, key);

    return entry ? list_cache_entry_part(entry, kind) : SLICE_NONE;
}

static const ListCacheEntry *find_for(Service *service, const CacheQuery *query, bool *is_shared) {
    const ListCacheEntry *shared =
        query->shares_handshake ? find(service, query->credentials, NULL) : NULL;

    if (is_shared)
        *is_shared = shared;
    return shared ?: find(service, query->credentials, &query->profile);
}

const ListCacheEntry *lazy_find(Service *service, const CacheQuery *query, bool *is_shared) {
    if (!service->server.config.lazy || !query->profile.is_usable ||
        server_processes_cannot_start(service->processes))
        return NULL;
    return find_for(service, query, is_shared);
}

Slice lazy_find_tools(Service *service, const Credentials *credentials) {
    ListCacheKey key = key_for(service, credentials, NULL);
    Slice own = list_cache_find_part(service->services->list_cache, &key, LIST_TOOLS);

    if (own.data || !has_own_key(credentials))
        return own;
    key = common_key_for(service, credentials, NULL);
    return list_cache_find_part(service->services->list_cache, &key, LIST_TOOLS);
}

/*
 * A record under this key holds no lists. It says whether the server gives that kind of client what
 * it gives the default one, as far as that has been seen with anyone's credentials.
 */
static ListCacheKey likeness_key(const Service *service, const ClientProfile *profile) {
    return key_for(service, &(Credentials){.digest = digest_of(SLICE("likeness"))}, profile);
}

#define ALIKE JSON_LITERAL({"alike":true})
#define NOT_ALIKE JSON_LITERAL({"alike":false})

static bool are_alike(const ListCacheEntry *a, const ListCacheEntry *b) {
    static const char *const keys[] = {"capabilities", "instructions"};

    for (size_t i = 0; i < ELEMENTSOF(keys); i++)
        if (!slice_equal(jtext_find(list_cache_entry_part(a, PART_INIT_RESULT), keys[i]),
                         jtext_find(list_cache_entry_part(b, PART_INIT_RESULT), keys[i])))
            return false;
    LISTS_FOREACH(kind, LISTS_ALL)
        if (list_cache_entry_result(a, kind) != list_cache_entry_result(b, kind))
            return false;
    return true;
}

void lazy_compare_profiles(Service *service, const Credentials *credentials,
                           ClientProfile profile) {
    ClientProfile usual = profile_default(service);
    ListCacheKey key = likeness_key(service, &profile);

    if (!credentials->env || digest_equal(&profile.digest, &usual.digest) ||
        slice_equal(find_list(service, &key, PART_INIT_RESULT), NOT_ALIKE))
        return;

    const ListCacheEntry *own = find(service, credentials, &profile),
                         *other = find(service, credentials, &usual);
    if (own && other)
        list_cache_put(
            service->services->list_cache, &key,
            &(ListCacheUpdate){PART_INIT_RESULT, are_alike(own, other) ? ALIKE : NOT_ALIKE});
}

const ListCacheEntry *lazy_find_alike(Service *service, const CacheQuery *query) {
    ListCacheKey key = likeness_key(service, &query->profile);
    CacheQuery usual = *query;

    usual.profile = profile_default(service);
    return query->credentials->env && query->profile.is_usable &&
                   slice_equal(find_list(service, &key, PART_INIT_RESULT), ALIKE)
               ? lazy_find(service, &usual, NULL)
               : NULL;
}

static bool shares_handshake(const Worker *w) {
    const Group *g = backend_group(translator_backend(w->translator));

    return group_is_shared(g) && !group_is_stateless(g);
}

/*
 * The lists take as long as all else in a spare's first call. A shared process must have given
 * them, though, since the hub serves them while it is busy.
 */
static bool may_check_after_call(Worker *w) {
    return process_was_spare(w->process) &&
           !group_is_shared(backend_group(translator_backend(w->translator))) &&
           clock_now() < service_of_worker(w)->next_list_check;
}

void lazy_note_start(Worker *w, ClientProfile profile, const Credentials *credentials,
                     bool is_for_call) {
    CacheQuery query = {
        .credentials = credentials, .profile = profile, .shares_handshake = shares_handshake(w)};
    const ListCacheEntry *entry =
        w->server->config.lazy ? find_for(service_of_worker(w), &query, NULL) : NULL;
    unsigned known = 0;

    w->profile = profile;
    LISTS_FOREACH(kind, entry && (profile.is_usable || query.shares_handshake) ? LISTS_ALL : 0)
        known |= list_cache_entry_part(entry, kind).data ? LIST_BIT(kind) : 0;
    if ((w->checks_after_call = known && is_for_call && may_check_after_call(w)))
        translator_fetch_lists_after_call(w->translator, known);
    else
        translator_watch_lists(w->translator, known);
}

static bool have_same_items(ListKind kind, Slice a, Slice b) {
    return slice_equal(jtext_find(a, list_names[kind].key), jtext_find(b, list_names[kind].key));
}

/* The call may have made the difference, so the cache is left for the next start to correct. */
static void check_after_call(Worker *w, const Credentials *credentials, const ListResult *list) {
    Service *service = service_of_worker(w);
    const ListCacheEntry *entry = find(service, credentials, &w->profile);

    if (list->client || list->kind == PART_INIT_RESULT || list->has_failed ||
        (entry &&
         have_same_items(list->kind, list_cache_entry_part(entry, list->kind), list->result)))
        return;
    service->next_list_check = 0;
    list_change_tell_sessions_of(w, LIST_BIT(list->kind));
}

void lazy_take_list(Worker *w, ClientProfile profile, const Credentials *credentials,
                    const ListResult *list) {
    Service *service = service_of_worker(w);
    bool is_modern = translator_is_modern(w->translator),
         is_shared = shares_handshake(w) && !is_modern;

    if (w->checks_after_call) {
        check_after_call(w, credentials, list);
        return;
    }
    /* A process that is being replaced may run an outdated command. */
    if (!w->server->config.lazy || !list->was_asked_first || (!is_shared && !profile.is_usable) ||
        !backend_is_current(translator_backend(w->translator)))
        return;

    ListCacheKey key = key_for(service, credentials, is_shared ? NULL : &profile);
    ListCacheKey common = common_key_for(service, credentials, is_shared ? NULL : &profile);
    Slice old = list->kind != PART_INIT_RESULT ? find_list(service, &key, list->kind) : SLICE_NONE;

    if (!old.data && list->kind != PART_INIT_RESULT && has_own_key(credentials))
        old = find_list(service, &common, list->kind);

    Slice new = list->result.data ? list->result : SLICE(NO_SUCH_LIST);
    bool differs = old.data && !list->has_failed && !have_same_items(list->kind, old, new);
    bool is_kept = list->was_answered_first && !list->has_failed;
    DigestText storage;
    Slice name = data_name_person(&credentials->person, &storage);
    ListCacheUpdate update = {list->kind, is_kept ? new : SLICE_NONE, is_modern,
                              is_kept ? text_shows_secret(new, &w->server->config, credentials->env)
                                      : false};

    if (is_kept && list->kind != PART_INIT_RESULT)
        service->next_list_check = clock_now() + CHECK_INTERVAL;
    if (is_kept || old.data)
        list_cache_put(service->services->list_cache, &key, &update);
    /* A list that names the user's directory must not be shared. */
    if (is_kept && has_own_key(credentials) && process_is_first_of_user(w->process) &&
        !memmem(new.data, new.size, name.data, name.size))
        list_cache_put(service->services->list_cache, &common, &update);
    if (differs)
        list_change_notify_start(w, &credentials->digest, list->client, LIST_BIT(list->kind));
}

void lazy_note_end(Worker *w, const Credentials *credentials, const CloseReason *reason) {
    Service *service = service_of_worker(w);
    ListCacheKey key = key_for(service, credentials, NULL);

    if (reason->failed_start ||
        (reason->crashed && !backend_has_worked(translator_backend(w->translator))))
        list_cache_forget(service->services->list_cache, key.server, &key.source);
}
