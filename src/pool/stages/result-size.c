/* `maxResultSize`: cuts a tool's result, and serves the rest through `read_result`. */
#include "pool/stages/result-size.h"

#include "lib/auth/token-limits.h"
#include "lib/base/text.h"
#include "lib/json/json-shorten.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/read-result.h"
#include "pool/service/call-notes.h"
#include "pool/stages/stage-list.h"
#include "pool/store/result-parts.h"

void read_result_write_tool(JsonWriter *w) {
    jwrite(w, J_OBJECT(NULL, J_STRING("name", READ_RESULT_TOOL),
                       J_STRING("description",
                                "Gives the next part of a tool's result that was cut. Take the "
                                "arguments from the notice at the end of that result."),
                       J_RAW("inputSchema",
                             JSON_LITERAL({"type":"object","properties":{"id":{"type":"string"},"offset":{"type":"integer"}},"required":["id","offset"]})),
                                           J_OBJECT("annotations", J_BOOL("readOnlyHint", true))));
}

bool output_schema_resists_cuts(Slice tool) {
    Slice keywords = JSON_LITERAL(["minItems","contains","uniqueItems","minLength",
                                                "pattern","format","contentEncoding","oneOf",
                                                "not","if"]);
    Slice before;

    for (Slice rest = jtext_find(tool, "outputSchema"), word;
         (word = jtext_take_string(&rest, &before)).data;)
        if (jtext_array_has(keywords, jtext_inside(word)))
            return true;
    return false;
}

/* A narrowed token must not read what a wider one has been given. */
static Digest owner_of(Call *call) {
    const PoolSession *s = pool_call_session(call);
    Caller caller = session_caller(pool_session_http(s));

    return digest_of_list((Slice[]){caller.user, claims_find_since(caller.claims),
                                    token_limits_of(caller.claims),
                                    slice_of(pool_session_server(s)->config.name)},
                          4);
}

/* The arguments of read_result. */
static void write_more(Buffer *out, const Server *server, Slice random, size_t offset) {
    AUTO_BUFFER Buffer id = {0};

    buffer_printf(&id, RESULT_ID_PREFIX "%.*s:%s", SLICE_ARGS(random), server->config.name);
    jwrite_to(out, J_OBJECT(NULL, J_STRING("id", buffer_string(&id)), J_INT("offset", offset)));
    out->failed |= id.failed;
}

#define HOW_TO_READ "call the tool " READ_RESULT_TOOL ", which may have a prefix, with %s"

StageVerdict stage_read_result(StagedCall *c) {
    AUTO_BUFFER Buffer notice = {0}, more = {0}, reply = {0}, result = {0};
    size_t max = c->server->config.max_result_size;
    uint64_t offset = 0;
    ResultId id;

    if (max == 0 || !read_result_is_called(&c->request, &id))
        return STAGE_PASS;

    Digest owner = owner_of(c->call);
    Slice all = result_parts_find(c->server->pool->result_parts, &owner, id.random),
          given = jtext_find(message_get(&c->request, FIELD_ARGUMENTS), "offset");
    if (!all.data ||
        (given.data &&
         (!decimal_parse(jtext_is_string(given) ? jtext_inside(given) : given, &offset) ||
          offset > all.size))) {
        buffer_printf(&notice, "%s",
                      all.data ? "\"offset\" must be as the last notice has given it."
                               : "There is no such result. The rest of one is kept only for its "
                                 "caller, and only for a while.");
        pool_call_refuse(c->call, &notice, "it names no part of a result (maxResultSize)");
        return STAGE_DONE;
    }

    size_t start = text_head(all, offset).size, end = text_head(all, start + max).size;
    if (end < all.size) {
        write_more(&more, c->server, id.random, end);
        buffer_printf(&notice, "[%zu more bytes follow. For the next part, " HOW_TO_READ "]",
                      all.size - end, buffer_string(&more));
    }
    jwrite_to(
        &result,
        J_OBJECT(NULL,
                 J_ARRAY("content",
                         J_OBJECT(NULL, J_STRING("type", "text"),
                                  J_TEXT("text", slice_skip(slice_head(all, end), start))),
                         J_IF(end < all.size, J_OBJECT(NULL, J_STRING("type", "text"),
                                                       J_TEXT("text", buffer_slice(&notice))))),
                 J_IF(end < all.size, J_OBJECT("_meta", J_BUFFER(META_MORE, &more))),
                 J_IF(client_info(call_client(c->call))->is_stateless,
                      J_STRING("resultType", "complete"))));
    jwrite_to(&reply, J_MESSAGE(J_RAW("id", call_info(c->call)->id), J_BUFFER("result", &result)));
    if (call_notes(c->call))
        call_notes_find(c->call)->is_for_relay = true;
    call_notes_keep_result(c->call, buffer_slice(&result));
    return stage_answer(c, &reply, OUTCOME_OK, NULL);
}

typedef struct ResultCut {
    Call *call;
    Server *server;
    Buffer blocks;     /* what is left of "content", without its brackets */
    Buffer structured; /* "structuredContent", if that is shortened */
    bool drops_structured;
    Buffer notice, more;
} ResultCut;

static void result_cut_clear(ResultCut *cut) {
    buffer_clear(&cut->blocks);
    buffer_clear(&cut->structured);
    buffer_clear(&cut->notice);
    buffer_clear(&cut->more);
}

/* `what` is the subject of a sentence. The first rest that is kept is also named in _meta. */
static void keep_rest(ResultCut *cut, const char *what, const Buffer *rest) {
    Digest owner = owner_of(cut->call);
    AUTO_BUFFER Buffer more = {0};
    RandomId id;

    if (rest->failed ||
        !result_parts_add(cut->server->pool->result_parts, &owner, buffer_slice(rest), &id)) {
        buffer_printf(&cut->notice, "%s, %zu bytes, is too large to be kept. ", what, rest->size);
        return;
    }
    write_more(&more, cut->server, slice_of(id.text), 0);
    buffer_printf(&cut->notice,
                  "%s, %zu bytes, can be read in parts for %d minutes: " HOW_TO_READ ". ", what,
                  rest->size, RESULT_PARTS_MINUTES, buffer_string(&more));
    if (cut->more.size == 0)
        buffer_append(&cut->more, buffer_slice(&more));
}

static Slice text_of(Slice block) {
    Slice text = jtext_find(jtext_string_is(jtext_find(block, "type"), SLICE("resource"))
                                ? jtext_find(block, "resource")
                                : block,
                            "text");

    return jtext_is_string(text) ? text : SLICE_NONE;
}

/* The block in which the limit is reached is cut, and the text blocks after it are left out. */
static void cut_content(ResultCut *cut, Slice content) {
    size_t room = cut->server->config.max_result_size;
    AUTO_BUFFER Buffer rest = {0};

    for (Slice blocks = jtext_items(content), block; (block = jtext_take_token(&blocks)).data;) {
        Slice text = text_of(block), inside = text.data ? jtext_inside(text) : SLICE_NONE;

        if (text.data && rest.size > 0) {
            buffer_append_char(&rest, '\n');
            jtext_write_content(&rest, text);
            continue;
        }
        jtext_take_content(&inside, &room);

        Rope kept = rope_splice(block, NULL, &(RopeEdit){inside.size > 0 ? inside : SLICE_NONE}, 1);
        buffer_append(&cut->blocks, cut->blocks.size > 0 ? SLICE(",") : SLICE(""));
        rope_write(&cut->blocks, &kept);
        /* It takes the bytes on either side for quotes. */
        if (inside.size > 0)
            jtext_write_content(&rest, (Slice){inside.data - 1, inside.size + 2});
    }
    if (rest.size > 0 || rest.failed)
        keep_rest(cut, "The rest of its text", &rest);
}

/* Only an error may come without the structuredContent that a tool's schema asks for. */
static void cut_structured(ResultCut *cut, Slice value) {
    AUTO_BUFFER Buffer whole = {0};

    if (value.size <= cut->server->config.max_result_size)
        return;
    cut->drops_structured =
        !jtext_write_shortened(&cut->structured, value, cut->server->config.max_result_size, true);
    jtext_write_plainly(&whole, value);
    buffer_printf(&cut->notice, "%s",
                  cut->drops_structured ? "Its structuredContent is left out, and only for that is "
                                          "it marked as an error: the tool has run. "
                                        : "Its structuredContent lacks the ends of long strings "
                                          "and lists. ");
    keep_rest(cut, "All of that", &whole);
}

static void write_result(Buffer *out, ResultCut *cut, Slice result) {
    Slice meta = jtext_find(result, "_meta");
    AUTO_BUFFER Buffer notice = {0};
    JsonWriter w = {out};

    buffer_printf(&notice, "[This result was cut by the relay. %.*s]",
                  SLICE_ARGS(slice_trim(buffer_slice(&cut->notice))));
    jwrite(&w, J_BEGIN_OBJECT(NULL),
           J_ARRAY("content", J_BUFFER(NULL, &cut->blocks),
                   J_OBJECT(NULL, J_STRING("type", "text"), J_TEXT("text", buffer_slice(&notice)))),
           J_OBJECT("_meta",
                    J_IF(jtext_is_object(meta) && !jtext_is_empty(meta),
                         J_RUN(jtext_is_object(meta) ? jtext_inside(meta) : SLICE_NONE)),
                    J_BUFFER(META_MORE, &cut->more)),
           J_IF(cut->drops_structured, J_BOOL("isError", true)));
    for (Slice rest = jtext_inside(result), key; (key = jtext_take_token(&rest)).data;) {
        Slice value = jtext_take_token(&rest);
        bool is_structured = jtext_string_is(key, SLICE("structuredContent"));

        if (jtext_string_is(key, SLICE("content")) || jtext_string_is(key, SLICE("_meta")) ||
            (cut->drops_structured && (is_structured || jtext_string_is(key, SLICE("isError")))))
            continue;
        jwrite(&w, J_KEY(key),
               is_structured && cut->structured.size > 0 ? J_BUFFER(NULL, &cut->structured)
                                                         : J_RAW(NULL, value));
    }
    jwrite(&w, J_END_OBJECT);
}

bool reply_size(Call *call, const Message *reply, Buffer *out) {
    CLEANUP(result_cut_clear) ResultCut cut = {call, pool_session_server(pool_call_session(call))};
    size_t max = cut.server->config.max_result_size;
    Method method = call_info(call)->method;
    Slice result = message_get(reply, FIELD_RESULT);
    AUTO_BUFFER Buffer shorter = {0};

    if (max == 0 || result.size <= max ||
        (method != METHOD_TOOL_CALL && !method_names_task(method)))
        return false;
    /* From 2026-07-28 on, a task that has ended has its result within it. */
    if (method == METHOD_TASK)
        result = jtext_find(result, "result");
    cut_content(&cut, jtext_find(result, "content"));
    cut_structured(&cut, jtext_find(result, "structuredContent"));
    if (cut.notice.size == 0)
        return false;
    write_result(&shorter, &cut, result);

    Rope rope = message_edited(reply, &(RopeEdit){result, buffer_slice(&shorter)}, 1);
    rope_write(out, &rope);
    out->failed |= shorter.failed;
    return true;
}
