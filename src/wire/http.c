#include "wire/http.h"

#include <assert.h>
#include <http_parser.h>

static_assert(sizeof(http_parser) <= sizeof((struct http_reader *)0)->parser, "the parser fits");

static http_parser *parser_of(const struct http_reader *reader) {
    return (http_parser *)(void *)reader->parser;
}

static bool is_interim(const http_parser *parser) { return parser->status_code / 100 == 1; }

static int on_url(http_parser *parser, const char *at, size_t len) {
    buf_add(((struct http_reader *)parser->data)->target, (struct span){at, len});
    return 0;
}

static int on_headers_complete(http_parser *parser) {
    enum { EXPECT_BODY = 0, SKIP_BODY = 1 };
    struct http_reader *reader = parser->data;
    if (is_interim(parser))
        return SKIP_BODY;
    reader->status = (int)parser->status_code;
    return reader->role == HTTP_READS_TUNNEL_REPLY ? SKIP_BODY : EXPECT_BODY;
}

static int on_body(http_parser *parser, const char *at, size_t len) {
    struct http_reader *reader = parser->data;
    reader->on_body(reader->owner, (struct span){at, len});
    return 0;
}

static int on_message_complete(http_parser *parser) {
    struct http_reader *reader = parser->data;
    if (is_interim(parser))
        return 0;
    reader->complete = true;
    reader->keep_alive = http_should_keep_alive(parser);
    http_parser_pause(parser, 1);
    return 0;
}

static const http_parser_settings callbacks = {
    .on_url = on_url,
    .on_headers_complete = on_headers_complete,
    .on_body = on_body,
    .on_message_complete = on_message_complete,
};

void http_begin(struct http_reader *reader, enum http_role role) {
    http_parser_init(parser_of(reader), role == HTTP_READS_REQUEST ? HTTP_REQUEST : HTTP_RESPONSE);
    parser_of(reader)->data = reader;
    reader->role = role;
    reader->status = 0;
    reader->complete = reader->keep_alive = false;
}

static enum http_progress progress_of(const struct http_reader *reader) {
    if (reader->complete)
        return HTTP_COMPLETE;
    return parser_of(reader)->http_errno == HPE_OK ? HTTP_INCOMPLETE : HTTP_BROKEN;
}

enum http_progress http_feed(struct http_reader *reader, struct span *bytes) {
    if (bytes->len)
        *bytes = span_after(
            *bytes, http_parser_execute(parser_of(reader), &callbacks, bytes->at, bytes->len));
    return progress_of(reader);
}

enum http_progress http_feed_end(struct http_reader *reader) {
    http_parser_execute(parser_of(reader), &callbacks, "", 0);
    return progress_of(reader);
}

const char *http_fault(const struct http_reader *reader) {
    if (HTTP_PARSER_ERRNO(parser_of(reader)) == HPE_HEADER_OVERFLOW)
        return "its headers are over the limit of 80 KiB";
    return http_errno_description(HTTP_PARSER_ERRNO(parser_of(reader)));
}

const char *http_reason(int status) { return http_status_str((enum http_status)status); }

static struct span field_of(const char *url, const struct http_parser_url *parsed, int field) {
    if (!(parsed->field_set & (1 << field)))
        return span_of("");
    return (struct span){url + parsed->field_data[field].off, parsed->field_data[field].len};
}

bool http_split_url(const char *url, struct url_parts *parts) {
    struct http_parser_url parsed;
    http_parser_url_init(&parsed);
    if (strlen(url) > UINT16_MAX || http_parser_parse_url(url, strlen(url), 0, &parsed))
        return false;
    *parts = (struct url_parts){
        .scheme = field_of(url, &parsed, UF_SCHEMA),
        .credentials = field_of(url, &parsed, UF_USERINFO),
        .host = field_of(url, &parsed, UF_HOST),
        .path = field_of(url, &parsed, UF_PATH),
        .query = field_of(url, &parsed, UF_QUERY),
        .port = parsed.port,
    };
    return parts->host.len && (parts->port || !field_of(url, &parsed, UF_PORT).len);
}
