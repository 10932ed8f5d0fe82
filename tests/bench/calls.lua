-- For wrk, with one thread: calls the echo tool under the name in $TOOL, one call at a time on each of
-- the sessions that are given as arguments, and checks every answer. "stateless" stands for a client
-- with no session.
local threads, free, waiting, serial = {}, {}, {}, 0
local meta, tool = "", os.getenv("TOOL")
answered, wrong = 0, 0

function setup(thread)
    table.insert(threads, thread)
end

function init(sessions)
    for _, id in ipairs(sessions) do
        local headers = "MCP-Protocol-Version: 2025-06-18\r\nMcp-Session-Id: " .. id .. "\r\n"
        if id == "stateless" then
            headers = "MCP-Protocol-Version: 2026-07-28\r\nMcp-Method: tools/call\r\nMcp-Name: " .. tool .. "\r\n"
            meta = ',"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28",'
                .. '"io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1"},'
                .. '"io.modelcontextprotocol/clientCapabilities":{}}'
        end
        if wrk.headers.Authorization then
            headers = headers .. "Authorization: " .. wrk.headers.Authorization .. "\r\n"
        end
        table.insert(free, "POST " .. wrk.path .. " HTTP/1.1\r\n"
            .. "Host: " .. wrk.host .. ":" .. wrk.port .. "\r\n"
            .. "Accept: application/json, text/event-stream\r\n"
            .. "Content-Type: application/json\r\n"
            .. headers
            .. "Content-Length: ")
    end
    -- wrk asks for one request more than it sends, to look at it.
    table.insert(free, free[1])
end

function request()
    local head = table.remove(free) or waiting[next(waiting)]
    serial = serial + 1
    waiting[serial] = head
    local body = '{"jsonrpc":"2.0","id":' .. serial .. ',"method":"tools/call","params":'
        .. '{"name":"' .. tool .. '","arguments":{"message":"call-' .. serial .. '"}' .. meta .. '}}'
    return head .. #body .. "\r\n\r\n" .. body
end

function response(status, headers, body)
    local id = tonumber(body:match('"id":(%d+)'))
    local text = body:match('"text":"(.-)"')
    -- The second is how server-everything answers.
    if status == 200 and waiting[id] and (text == "call-" .. id or text == "Echo: call-" .. id) then
        answered = answered + 1
        table.insert(free, waiting[id])
        waiting[id] = nil
    else
        wrong = wrong + 1
    end
end

function done(summary, latency)
    local errors = summary.errors
    print(string.format('{"rate":%f,"p50":%f,"p99":%f,"answered":%d,"failed":%d}',
        threads[1]:get("answered") / summary.duration * 1e6,
        latency:percentile(50) / 1000, latency:percentile(99) / 1000, threads[1]:get("answered"),
        threads[1]:get("wrong") + errors.connect + errors.read + errors.write + errors.timeout))
end
