-- One script, so that there is one thing to load; ARGV[1] names the operation.
-- A channel's keys share a hash tag, and so a Cluster slot.
local operation = ARGV[1]

-- A full server refuses a script's first write if that takes memory, and after any other first
-- write it refuses nothing. This one deletes a member that no key has.
local function write_even_if_full()
    redis.pcall('HDEL', KEYS[1], '')
end

if operation == 'upgrade' then
    write_even_if_full()
    local key, format = KEYS[1], tonumber(ARGV[2])
    if (tonumber(redis.call('GET', key)) or 0) < format then redis.call('SET', key, format) end
    return 0
end

if operation == 'index' then
    -- A folder's index has to outlive every channel in it.
    local index, channel, touched, keep = KEYS[1], ARGV[2], ARGV[3], tonumber(ARGV[4])
    local left = redis.call('PTTL', index)
    redis.call('ZADD', index, touched, channel)
    if keep == 0 then
        redis.call('PERSIST', index)
    elseif left ~= -1 and left < keep then
        redis.call('PEXPIRE', index, keep)
    end
    return 0
end

if operation == 'move' then
    write_even_if_full()
    return redis.call('ZADD', KEYS[1], 'XX', ARGV[3], ARGV[2])
end

local record, log, marks, peers, blobs = unpack(KEYS)
local my_inbox, channel = ARGV[2], ARGV[3]
local WATCH_SECONDS = 90
local clock = redis.call('TIME')
local now = tonumber(clock[1])

-- `peers` maps the inbox of each connection that watches the channel to when it stops watching,
-- and '#' .. inbox to the receipt for that connection's last write. A script does not roll back,
-- so trouble with these must not fail it: hence `pcall`.
local function remember(field, value)
    redis.pcall('HSET', peers, field, value)
    redis.pcall('EXPIRE', peers, WATCH_SECONDS)
end

local function notify(known)
    local my_hub = my_inbox:match('^(.*):')
    for i = 1, #known, 2 do
        local inbox = known[i]
        if inbox:sub(1, 1) ~= '#' and inbox:match('^(.*):') ~= my_hub then
            if (tonumber(known[i + 1]) or 0) < now then
                redis.pcall('HDEL', peers, inbox, '#' .. inbox)
            else
                redis.pcall('PUBLISH', inbox, channel)
            end
        end
    end
end

local function number_in(field)
    return tonumber(field) or error('DAMAGED: the record lacks a number')
end

if operation == 'erase' then
    local expect = ARGV[4]
    if expect and (redis.call('HGET', record, 'version') or '') ~= expect then return -1 end
    notify(redis.pcall('HGETALL', peers))
    redis.call('UNLINK', record, log, marks, peers, blobs)
    return 0
end

if operation == 'write' then
    local serial, expect, even_if_full, entries, new_marks, drop_blobs, new =
        unpack(cmsgpack.unpack(ARGV[4]))
    local known = redis.pcall('HGETALL', peers)
    -- A user's own client may send a command again after losing the reply.
    for i = 1, #known, 2 do
        if known[i] == '#' .. my_inbox then
            local last, head = known[i + 1]:match('(%d+) (%d+)')
            if last == serial then return tonumber(head) end
        end
    end
    local current = redis.call('HMGET', record, 'version', 'head')
    if (current[1] or '') ~= expect then return -1 end
    if even_if_full then write_even_if_full() end
    local head = 0
    if expect == '' then
        redis.call('HSET', record, 'head', head)
        redis.call('DEL', log, marks, blobs) -- Eviction may have taken the record and left the rest.
    else
        head = number_in(current[2])
    end
    for _, mark in ipairs(new_marks) do redis.call('SADD', marks, mark) end
    for _, name in ipairs(drop_blobs) do redis.call('HDEL', blobs, name) end
    if ARGV[5] then redis.call('HSET', blobs, ARGV[5], ARGV[6]) end
    for _, entry in ipairs(entries) do
        head = head + 1
        redis.call('XADD', log, string.format('%d-0', head), 'e', entry)
    end
    redis.call('HSET', record, 'head', head)
    if #new > 0 then
        local epoch, version, touched, state, keep = unpack(new)
        redis.call('HSET', record, 'epoch', epoch, 'version', version, 'touched', touched, 'state', state)
        for _, key in ipairs({ record, log, marks, blobs }) do
            if keep > 0 then redis.call('PEXPIRE', key, keep) else redis.call('PERSIST', key) end
        end
    end
    remember('#' .. my_inbox, serial .. ' ' .. head)
    notify(known)
    return head
end

if operation == 'read' then
    local after, room, watch = tonumber(ARGV[4]), tonumber(ARGV[5]), ARGV[6]
    if watch == '1' then
        write_even_if_full()
        remember(my_inbox, now + WATCH_SECONDS)
    end
    local current = redis.call('HMGET', record, 'epoch', 'version', 'state', 'touched', 'head')
    local page = { now, tonumber(clock[2]) }
    if not (current[1] or current[2]) then return page end
    local head = number_in(current[5])
    local first = head - redis.call('XLEN', log) + 1
    local found_marks = {}
    for i = 7, #ARGV do
        if redis.call('SISMEMBER', marks, ARGV[i]) == 1 then table.insert(found_marks, ARGV[i]) end
    end
    page = { page[1], page[2], current[1], current[2], current[3], current[4], first, head, found_marks }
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
