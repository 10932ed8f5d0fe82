/*
 * What servers have answered to the handshake and to the lists, in memory and in a folder.
 *
 * It is only ever a saving: a record that is lost, damaged or too old costs one start. Each is a
 * JSON object with a "format", and every format that has been released has a fixture in the tests.
 */
#pragma once

#include "base/digest.h"
#include "protocol/mcp/list.h"

#define ANSWERS_FORMAT 1

/* A record has a part for each list, and this one. */
#define PART_GREETING LIST_KINDS

/* Stands for the result of a list that the server does not have. */
#define NO_SUCH_LIST "null"

typedef struct AnswerStore AnswerStore;
typedef struct Answers Answers;

/* What answers may depend on. */
typedef struct AnswerKey {
    const char *server;
    Digest source;  /* the server's entry, and the caller's credentials */
    Digest profile; /* what the client has said of itself */
} AnswerKey;

/* Reads the folder, which is made when there is something to write. With none, all is in memory. */
int answer_store_new(const char *folder, AnswerStore **store);

/* Returns once all has been written. */
void answer_store_free(AnswerStore **store);

/* NULL if nothing is known. It is valid until the store is changed, or the loop runs. */
const Answers *answer_store_find(AnswerStore *store, const AnswerKey *key);

/* A result, NO_SUCH_LIST, or absent if that part is not known. The greeting always is. */
Slice answers_part(const Answers *answers, ListKind part);
bool answers_are_modern(const Answers *answers);

/* Of the record that was last used among those with that part, whatever its profile is. */
Slice answer_store_find_part(const AnswerStore *store, const AnswerKey *key, ListKind part);

typedef struct NewAnswer {
    ListKind part;
    Slice result; /* absent to forget a list */
    bool is_modern;
    bool has_secret; /* then the record stays in memory */
} NewAnswer;

/* A list is kept only beside a greeting. */
void answer_store_put(AnswerStore *store, const AnswerKey *key, const NewAnswer *answer);

/* All of a server's, or with a `source` only those from it. */
void answer_store_forget(AnswerStore *store, const char *server, const Digest *source);

/* For the fuzzer: whether the text would be taken for a record. */
bool answer_store_load_text(AnswerStore *store, Slice text);
