/* The head of an HTTP message, collected from the pieces that http-parser gives. */
#pragma once

#include <http_parser.h>

#include "lib/base/buffer.h"

typedef struct HttpHead {
    http_parser parser;
    Buffer start;  /* a request's target, or a response's reason */
    Buffer fields; /* names and values in turn, each after a NUL */
    bool is_in_name;
    bool is_complete; /* what follows is a trailer, and is dropped */
} HttpHead;

void http_head_reset(HttpHead *h, enum http_parser_type type);
void http_head_clear(HttpHead *h);

/* For http_parser_settings: on_url or on_status, on_header_field, and on_header_value. */
int http_head_on_start(http_parser *parser, const char *data, size_t size);
int http_head_on_name(http_parser *parser, const char *data, size_t size);
int http_head_on_value(http_parser *parser, const char *data, size_t size);

/* To be called at its end. False for one that another parser could read differently. */
bool http_head_complete(HttpHead *h);

typedef struct HttpField {
    Slice name, value;
} HttpField;

/* Begin with a zeroed field. */
bool http_head_next(const HttpHead *h, HttpField *field);

/* As CGI would have it: case does not count, and '_' is '-'. */
bool http_field_is(const HttpField *field, const char *name);

/* Says how many have that name, and gives the value of the last. */
size_t http_head_find(const HttpHead *h, const char *name, Slice *value);

/* Whether it is about one connection or its framing, which the injector writes for itself. */
bool http_field_is_hop_by_hop(const HttpField *field);

void http_write_field(Buffer *out, Slice name, Slice value);
/* An empty one is left out, since it would be the last. */
void http_write_chunk(Buffer *out, Slice bytes);

#define HTTP_LAST_CHUNK SLICE("0\r\n\r\n")
