#include "lib/auth/switches.h"

#include "lib/base/base64.h"
#include "lib/base/digest.h"

#define TAG_SIZE (sizeof(ToolTag) - 1)
#define WHOLE_SERVER "*"

ToolTag tool_tag_of(Slice tool) {
    Digest digest = digest_of(tool);
    AUTO_BUFFER Buffer text = {0};
    ToolTag tag = {0};

    base64_encode(&text, slice_head(digest_slice(&digest), TAG_SIZE * 6 / 8), BASE64_URL);
    slice_copy_to(tag.text, slice_head(buffer_slice(&text), TAG_SIZE));
    return tag;
}

void switches_write_tools(Buffer *out, const char *server, Slice tags) {
    buffer_printf(out, CLAIM_OFF "%.*s %s\n", SLICE_ARGS(tags), server);
}

void switches_write_server(Buffer *out, const char *server) {
    switches_write_tools(out, server, SLICE(WHOLE_SERVER));
}

Slice switches_find(Slice claims, const char *server) {
    for (Slice line, off; slice_split(&claims, '\n', &line);)
        if (slice_eat(&line, SLICE(CLAIM_OFF)) && slice_split(&line, ' ', &off) &&
            slice_is(line, server))
            return off;
    return SLICE_NONE;
}

bool switches_close_server(Slice off) {
    return slice_is(off, WHOLE_SERVER);
}

bool switches_close_tool(Slice off, Slice tool) {
    if (off.size < TAG_SIZE)
        return switches_close_server(off);

    ToolTag tag = tool_tag_of(tool);
    while (off.size > 0)
        if (slice_is(slice_take(&off, TAG_SIZE), tag.text))
            return true;
    return false;
}
