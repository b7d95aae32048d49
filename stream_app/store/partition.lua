-- Every guarded operation on one partition. All keys share its hash tag, so they are in one cluster slot.
--
-- KEYS: meta, pending, timers, deadlines, reviews, filed, then the operation's own
-- ARGV: operation, owner, writes that the owner has seen succeed, then the operation's own

local meta, pending, timers, deadlines, reviews, filed = unpack(KEYS, 1, 6)
local operation, owner, writes = ARGV[1], ARGV[2], tonumber(ARGV[3])

if operation == 'claim' then
  redis.call('HSET', meta, 'owner', owner, 'writes', 0)
  return {redis.call('HGET', meta, 'bookmark') or '', redis.call('GET', pending) or ''}
end

-- A member of `reviews` is a shelf, a line break and an item. All score 0, so they sort as text.
if operation == 'shelves' then
  local shelves, from, last = {}, '[' .. ARGV[4], '(' .. ARGV[4] .. '\255'
  while true do
    local member = redis.call('ZRANGEBYLEX', reviews, from, last, 'LIMIT', 0, 1)[1]
    if not member then return shelves end
    local shelf = string.sub(member, 1, string.find(member, '\n', 1, true) - 1)
    local low, high = '[' .. shelf .. '\n', '(' .. shelf .. '\n\255'
    local first = redis.call('ZRANGEBYLEX', reviews, low, high, 'LIMIT', 0, ARGV[5])
    shelves[#shelves + 1] = {shelf, redis.call('ZLEXCOUNT', reviews, low, high), first}
    from = high
  end
end

-- An emptied Redis has no owner, and one that was rolled back has counted too few writes.
local found = redis.call('HMGET', meta, 'owner', 'writes')
if found[1] ~= owner or tonumber(found[2]) < writes then
  return redis.error_reply('OUTOFSTEP the partition was claimed, emptied or rolled back')
end

if operation == 'due' then
  return redis.call('ZRANGEBYSCORE', KEYS[7], '-inf', ARGV[4], 'WITHSCORES', 'LIMIT', 0, ARGV[5])
end

if operation == 'load' then
  local sessions, bytes_left = {}, tonumber(ARGV[4])
  for k = 7, #KEYS, 3 do
    local control = redis.call('GET', KEYS[k])
    local pages = control and redis.call('HGETALL', KEYS[k + 2]) or {}
    sessions[#sessions + 1] = control and {control, redis.call('HGETALL', KEYS[k + 1]), pages} or {}
    for _, page in ipairs(pages) do bytes_left = bytes_left - #page end
    if bytes_left < 0 then break end
  end
  return sessions
end

local function keep(key, ms)
  if ms then redis.call('PEXPIRE', key, ms) else redis.call('PERSIST', key) end
end

local function index(key, name, score)
  if score then redis.call('ZADD', key, score, name) else redis.call('ZREM', key, name) end
end

local function refile(name, members)
  local before = redis.call('HGET', filed, name)
  if before then
    for _, member in ipairs(cjson.decode(before)) do redis.call('ZREM', reviews, member) end
    redis.call('HDEL', filed, name)
  end
  for _, member in ipairs(members) do redis.call('ZADD', reviews, 0, member) end
  if #members > 0 then redis.call('HSET', filed, name, cjson.encode(members)) end
end

-- Rows come as one JSON argument, which costs the client far less than a dozen arguments each.
local function rows()
  local decoded = cjson.decode(ARGV[4])
  for _, row in ipairs(decoded) do
    for place, value in ipairs(row) do
      if value == cjson.null then row[place] = false end
    end
  end
  return ipairs(decoded)
end

if operation == 'reserve' then
  redis.call('SET', pending, ARGV[4])
elseif operation == 'bookmark' then
  redis.call('HSET', meta, 'bookmark', ARGV[4])
elseif operation == 'text' then
  for n, row in rows() do
    local seq, text, keep_ms = unpack(row)
    redis.call('HSET', KEYS[6 + n], seq, text)
    keep(KEYS[6 + n], keep_ms)
  end
elseif operation == 'apply' then
  local k = 7
  for _, row in rows() do
    local name, seq, control, notes, text, drop_text, drop_notes, keep_ms, keep_text_ms, retry_at, deadline,
      members, has_actor, announcement = unpack(row)
    local control_key, notes_key, text_key = KEYS[k], KEYS[k + 1], KEYS[k + 2]
    k = k + 3
    redis.call('SET', control_key, control)
    keep(control_key, keep_ms)
    if drop_notes then redis.call('DEL', notes_key) end
    for note, value in pairs(notes) do redis.call('HSET', notes_key, note, value) end
    keep(notes_key, keep_ms)
    if drop_text then redis.call('DEL', text_key) end
    if text ~= '' then redis.call('HSET', text_key, seq, text) end
    keep(text_key, keep_text_ms)
    index(timers, name, retry_at)
    index(deadlines, name, deadline)
    refile(name, members)
    -- pcall, so that a worker needs no right to the channel unless servers run too.
    if announcement ~= '' then redis.pcall('PUBLISH', ARGV[6], name .. '\n' .. announcement) end
    if has_actor then
      -- The index lasts as long as the longest-lived of the actor's sessions.
      local left_ms = redis.call('PTTL', KEYS[k])
      redis.call('SADD', KEYS[k], name)
      if left_ms ~= -1 and (not keep_ms or tonumber(keep_ms) > left_ms) then keep(KEYS[k], keep_ms) end
      k = k + 1
    end
  end
  if ARGV[5] == '1' then redis.call('DEL', pending) end
end
return redis.call('HINCRBY', meta, 'writes', 1)
