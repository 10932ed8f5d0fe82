/* Keeps shared caches from passing one caller's result on to another. */
#include "lib/auth/switches.h"
#include "lib/auth/token-limits.h"
#include "pool/stages/stage-list.h"

void result_cache_scope(const StagedResult *r, Splice *reply) {
    const ServerConfig *config = &service_server(r->service)->config;
    const AccessConfig *access = &config->access;

    if (access->only_allowed || access->n_users > 0 || access_needs_caller(access) ||
        token_limits_of(r->caller->claims).size > 0 ||
        switches_find(r->caller->claims, config->name).data)
        splice_add(reply, message_replace(reply->message, FIELD_RESULT_CACHE_SCOPE,
                                          JSON_LITERAL("private")));
}
