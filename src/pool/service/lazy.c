/* What is kept of a server's answers, under which key, and for whom it may be used. */
#include "config/data-layout.h"
#include "pool/core/secrets.h"
#include "pool/process/server-folders.h"
#include "pool/service/service-private.h"
#include "protocol/json/json-digest.h"
#include "protocol/json/json-text.h"
#include "protocol/mcp/revision.h"

Profile profile_of(const Service *service, bool is_stateless, Slice revision, Slice capabilities) {
    const ServerConfig *config = &service->server.config;
    Digest declared = json_digest(capabilities.data ? capabilities : SLICE("{}"), "roots");

    /* A server may make its lists from the client's roots. */
    return (Profile){!config->client_roots || !json_find(capabilities, "roots").data,
                     digest_of_list((Slice[]){is_stateless ? SLICE(REVISION_STATELESS) : revision,
                                              digest_slice(&declared)},
                                    2)};
}

Profile profile_of_nobody(const Service *service) {
    return profile_of(service, false, SLICE("\"" REVISION_LATEST "\""), SLICE_NONE);
}

/* With no profile, it is the key of an old server that has had the relay's own handshake. */
static AnswerKey key_for(const Service *service, const Credentials *credentials,
                         const Profile *profile) {
    return (AnswerKey){
        service->server.config.name,
        digest_of_list(
            (Slice[]){digest_slice(&service->server.entry), digest_slice(&credentials->digest)}, 2),
        profile ? profile->digest : (Digest){{0}},
    };
}

/* What a process has said while its user's folders were empty, it would have said to anyone. */
static AnswerKey common_key_for(const Service *service, const Credentials *credentials,
                                const Profile *profile) {
    return key_for(service, &(Credentials){.digest = credentials->common}, profile);
}

static bool has_own_key(const Credentials *credentials) {
    return !digest_is_zero(&credentials->person);
}

static const Answers *find(Service *service, const Credentials *credentials,
                           const Profile *profile) {
    AnswerKey key = key_for(service, credentials, profile);
    const Answers *own = answer_store_find(service->services->answers, &key);

    if (own || !has_own_key(credentials))
        return own;
    key = common_key_for(service, credentials, profile);
    return answer_store_find(service->services->answers, &key);
}

static Slice find_list(Service *service, const AnswerKey *key, ListKind kind) {
    const Answers *answers = answer_store_find(service->services->answers, key);

    return answers ? answers_part(answers, kind) : SLICE_NONE;
}

static const Answers *find_for(Service *service, const Asker *asker, bool *is_shared) {
    const Answers *shared =
        asker->shares_handshake ? find(service, asker->credentials, NULL) : NULL;

    if (is_shared)
        *is_shared = shared;
    return shared ?: find(service, asker->credentials, &asker->profile);
}

const Answers *lazy_find(Service *service, const Asker *asker, bool *is_shared) {
    if (!service->server.config.lazy || !asker->profile.is_usable ||
        server_processes_cannot_start(service->processes))
        return NULL;
    return find_for(service, asker, is_shared);
}

Slice lazy_find_tools(Service *service, const Credentials *credentials) {
    AnswerKey key = key_for(service, credentials, NULL);
    Slice own = answer_store_find_part(service->services->answers, &key, LIST_TOOLS);

    if (own.data || !has_own_key(credentials))
        return own;
    key = common_key_for(service, credentials, NULL);
    return answer_store_find_part(service->services->answers, &key, LIST_TOOLS);
}

bool lazy_name_answer(Service *service, const Asker *asker, DigestText *name) {
    AnswerKey key = key_for(service, asker->credentials, &asker->profile);
    Digest digest =
        digest_of_list((Slice[]){digest_slice(&key.source), digest_slice(&key.profile)}, 2);

    digest_format(&digest, name);
    return service->server.config.lazy && asker->profile.is_usable;
}

static bool shares_handshake(const Worker *w) {
    const Group *g = backend_group(translator_backend(w->translator));

    return group_is_shared(g) && !group_is_stateless(g);
}

void lazy_note_start(Worker *w, Profile profile, const Credentials *credentials) {
    Asker asker = {
        .credentials = credentials, .profile = profile, .shares_handshake = shares_handshake(w)};
    const Answers *answers =
        w->server->config.lazy ? find_for(service_of_worker(w), &asker, NULL) : NULL;
    unsigned known = 0;

    w->profile = profile;
    LISTS_FOREACH(kind, answers && (profile.is_usable || asker.shares_handshake) ? LISTS_ALL : 0)
        known |= answers_part(answers, kind).data ? LIST_BIT(kind) : 0;
    translator_watch_lists(w->translator, known);
}

static bool have_same_items(ListKind kind, Slice a, Slice b) {
    return slice_equal(json_find(a, list_words[kind].key), json_find(b, list_words[kind].key));
}

void lazy_take_lesson(Worker *w, Profile profile, const Credentials *credentials,
                      const Lesson *lesson) {
    Service *service = service_of_worker(w);
    bool is_modern = translator_is_modern(w->translator),
         is_shared = shares_handshake(w) && !is_modern;

    /* A process that is being replaced may be of another command. */
    if (!w->server->config.lazy || !lesson->was_asked_first || (!is_shared && !profile.is_usable) ||
        !backend_is_current(translator_backend(w->translator)))
        return;

    AnswerKey key = key_for(service, credentials, is_shared ? NULL : &profile);
    AnswerKey common = common_key_for(service, credentials, is_shared ? NULL : &profile);
    Slice old = lesson->kind != PART_GREETING ? find_list(service, &key, lesson->kind) : SLICE_NONE;

    if (!old.data && lesson->kind != PART_GREETING && has_own_key(credentials))
        old = find_list(service, &common, lesson->kind);

    Slice new = lesson->result.data ? lesson->result : SLICE(NO_SUCH_LIST);
    bool differs = old.data && !lesson->has_failed && !have_same_items(lesson->kind, old, new);
    bool is_kept = lesson->was_answered_first && !lesson->has_failed;
    DigestText storage;
    Slice name = data_name_person(&credentials->person, &storage);
    NewAnswer answer = {lesson->kind, is_kept ? new : SLICE_NONE, is_modern,
                        is_kept ? text_shows_secret(new, &w->server->config, credentials->env)
                                : false};

    if (is_kept || old.data)
        answer_store_put(service->services->answers, &key, &answer);
    /* A list could name the folder itself. */
    if (is_kept && has_own_key(credentials) && process_is_first_of_user(w->process) &&
        !memmem(new.data, new.size, name.data, name.size))
        answer_store_put(service->services->answers, &common, &answer);
    if (differs)
        list_change_tell_of_start(w, &credentials->digest, lesson->client, LIST_BIT(lesson->kind));
}

void lazy_note_end(Worker *w, const Credentials *credentials, const Ending *ending) {
    Service *service = service_of_worker(w);
    AnswerKey key = key_for(service, credentials, NULL);

    if (ending->failed_start ||
        (ending->crashed && !backend_has_worked(translator_backend(w->translator))))
        answer_store_forget(service->services->answers, key.server, &key.source);
}
