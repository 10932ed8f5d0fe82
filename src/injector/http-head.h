/* The head of an HTTP message, collected from http-parser's callbacks. */
#pragma once

#include <http_parser.h>

#include "lib/base/buffer.h"

typedef struct HttpHead {
    http_parser parser;
    Buffer start;  /* a request's target, or a response's reason phrase */
    Buffer fields; /* names and values alternately, each after a NUL */
    bool is_in_name;
    bool is_complete; /* later fields are trailers, and are dropped */
} HttpHead;

void http_head_reset(HttpHead *h, enum http_parser_type type);
void http_head_clear(HttpHead *h);

/* For http_parser_settings: on_url or on_status, on_header_field, and on_header_value. */
int http_head_on_start(http_parser *parser, const char *data, size_t size);
int http_head_on_name(http_parser *parser, const char *data, size_t size);
int http_head_on_value(http_parser *parser, const char *data, size_t size);

/* Call at the end of the head. Returns false if another parser could read it differently. */
bool http_head_complete(HttpHead *h);

typedef struct HttpField {
    Slice name, value;
} HttpField;

/* Iterates over the fields. Start with a zeroed `field`. */
bool http_head_next(const HttpHead *h, HttpField *field);

/* Compares names as CGI does: ignoring case, and with '_' equal to '-'. */
bool http_field_is(const HttpField *field, const char *name);

/* Returns the number of fields with that name, and sets `value` to the last one's. */
size_t http_head_find(const HttpHead *h, const char *name, Slice *value);

/* Returns true for connection and framing fields, which the injector writes itself. */
bool http_field_is_hop_by_hop(const HttpField *field);

void http_write_field(Buffer *out, Slice name, Slice value);
/* Skips an empty chunk, which would end the body. */
void http_write_chunk(Buffer *out, Slice bytes);

#define HTTP_LAST_CHUNK SLICE("0\r\n\r\n")
