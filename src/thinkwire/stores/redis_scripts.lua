-- Format 1. One script, so that there is one thing to load; ARGV[1] names the operation.
-- A channel's keys share a hash tag, and so a Cluster slot.
local record, log, marks, peers = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local operation, me, channel = ARGV[1], ARGV[2], ARGV[3]

local WATCH_SECONDS = 90
local clock = redis.call('TIME')
local now = tonumber(clock[1])

-- `peers` maps the inbox of each connection that watches the channel to when it stops watching,
-- and '#' .. inbox to the receipt for that connection's last write.
local function notify(known)
    for i = 1, #known, 2 do
        local inbox = known[i]
        if inbox ~= me and inbox:sub(1, 1) ~= '#' then
            if tonumber(known[i + 1]) < now then
                redis.call('HDEL', peers, inbox, '#' .. inbox)
            else
                -- A script does not roll back, so a failure here must not fail the write.
                redis.pcall('PUBLISH', inbox, channel)
            end
        end
    end
end

local function remember(field, value)
    redis.pcall('HSET', peers, field, value) -- A server that is full can still be read.
    redis.pcall('EXPIRE', peers, WATCH_SECONDS)
end

if operation == 'write' then
    local write = cmsgpack.unpack(ARGV[4])
    local serial, expect, expect_head, entries, mark, new = unpack(write)
    local known = redis.call('HGETALL', peers)
    -- A user's own client may send a command again after losing the reply.
    for i = 1, #known, 2 do
        if known[i] == '#' .. me then
            local last, head = known[i + 1]:match('(%d+) (%d+)')
            if last == serial then return tonumber(head) end
        end
    end
    local current = redis.call('HMGET', record, 'version', 'head')
    local head = tonumber(current[2]) or 0
    if (current[1] or '') ~= expect or (expect_head >= 0 and expect_head ~= head) then
        return -1
    end
    -- Eviction may have taken the record and left the rest.
    if expect == '' then redis.call('DEL', log, marks) end
    for _, entry in ipairs(entries) do
        head = head + 1
        redis.call('XADD', log, string.format('%d-0', head), 'e', entry)
    end
    redis.call('HSET', record, 'head', head)
    if mark ~= '' then redis.call('SADD', marks, mark) end
    if #new > 0 then
        local epoch, version, touched, state, keep = unpack(new)
        redis.call('HSET', record, 'epoch', epoch, 'version', version, 'touched', touched, 'state', state)
        for _, key in ipairs({ record, log, marks }) do
            if keep > 0 then redis.call('PEXPIRE', key, keep) else redis.call('PERSIST', key) end
        end
    end
    remember('#' .. me, serial .. ' ' .. head)
    notify(known)
    return head
end

if operation == 'read' then
    local after, room, watch = tonumber(ARGV[4]), tonumber(ARGV[5]), ARGV[6]
    if watch == '1' then remember(me, now + WATCH_SECONDS) end
    local current = redis.call('HMGET', record, 'epoch', 'version', 'state', 'head')
    local page = { now, tonumber(clock[2]) }
    if not current[1] then return page end
    local head = tonumber(current[4])
    local first = head - redis.call('XLEN', log) + 1
    page = { page[1], page[2], current[1], current[2], current[3], first, head }
    local number = math.max(after + 1, first)
    while room > 0 and number <= head do
        local found = redis.call('XRANGE', log, string.format('%d', number), '+', 'COUNT', 32)
        if #found == 0 then break end
        for _, entry in ipairs(found) do
            if room <= 0 then break end
            page[#page + 1] = entry[2][2]
            room, number = room - #entry[2][2], number + 1
        end
    end
    return page
end

if operation == 'delete' then
    notify(redis.call('HGETALL', peers))
    return redis.call('UNLINK', record, log, marks, peers)
end

if operation == 'list' then
    -- Here the one key is a folder's index, which has to outlive every channel in it.
    local index, touched, keep = KEYS[1], ARGV[4], tonumber(ARGV[5])
    local left = redis.call('PTTL', index)
    redis.call('ZADD', index, touched, channel)
    if keep == 0 then
        redis.call('PERSIST', index)
    elseif left ~= -1 and left < keep then
        redis.call('PEXPIRE', index, keep)
    end
    return 0
end
