-- Sets or removes strikes. A key is one actor's list, and all such keys are in one cluster slot.
--
-- ARGV: rows of {entry, keep_ms}, one for each key; the most entries that a list keeps
-- An entry is {session id, seq, at_ms, shadow}. A removed one stays with an at_ms of 0, so that a late
-- repeat of the write that set it cannot bring it back.

local function newer(a, b) return a[3] > b[3] end

for n, row in ipairs(cjson.decode(ARGV[1])) do
  local key, entry, keep_ms = KEYS[n], row[1], row[2]
  local entries = cjson.decode(redis.call('GET', key) or '[]')
  local place = #entries + 1
  for i, each in ipairs(entries) do
    if each[1] == entry[1] then place = i end
  end
  if not entries[place] or entries[place][2] < entry[2] then
    entries[place] = entry
    table.sort(entries, newer)
    entries[tonumber(ARGV[2]) + 1] = nil
    local lasts_longer = redis.call('PTTL', key) > tonumber(keep_ms)
    redis.call('SET', key, cjson.encode(entries), 'KEEPTTL')
    if not lasts_longer then redis.call('PEXPIRE', key, keep_ms) end
  end
end
