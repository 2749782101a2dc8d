#!lua
-- Appends a group of writes, all or none. If one of them is a repeat or cannot be taken, nothing is written and
-- the reply says which, so that the caller can pack the group again without it.
local backlog_limit, write_limit = take_number(), take_number()
local key_budget, settled_budget = take_number(), take_number()
local entries, bytes = {}, 0
for place = 1, take_number() do
  local entry = take_payload()
  entry.positions, entry.samples = take_number(), take_number()
  entries[place], bytes = entry, bytes + entry.bytes
end

-- Plain samples have no further arguments.
local writes, keyed, settles = {}, 0, false
for place = 1, take_number() or 0 do
  writes[place] = {
    number = take_number(), last = take_number(), key = take(), previous = take(), digest = take(),
    statuses = take(), labels = take_list(), settles = take_list(2), amends = take_list(3),
  }
  if writes[place].key ~= '' then keyed = keyed + 1 end
  settles = settles or #writes[place].settles > 0
end
local settled_limit, class_limit, restores = take_number(), take_number(), take() == '1'
-- For a command: the revision that it was checked against, any next one, and the classes that give up their names.
local revising = take_list()
local checked_against, next_revision = revising[1], revising[2]
-- For labels: how long early ones and settled rows are kept, and in how many bytes.
local early_milliseconds, labelled_milliseconds, brief_budget = unpack(take_list())
bytes = bytes + #(next_revision or '')
-- Only a write from a source has more arguments; see sources.py.
local source = take()

local stored = redis.call('HMGET', meta, 'name', 'paused', 'damage', 'tail', 'cursor', 'accepted', 'backlog_bytes')
if not stored[1] then return refuse('gone', unpack(entries)) end
local halted = stored[2] and 'paused' or stored[3] and 'damaged' or ''
local start, cursor = tonumber(stored[4]) or 0, tonumber(stored[5]) or 0
local accepted, backlog = tonumber(stored[6]) or 0, tonumber(stored[7]) or 0

local next_offset
if source then
  local first, stop, contiguous, source_limit = take_number(), take_number(), take() == '1', take_number()
  local known = tonumber(redis.call('HGET', model_key('sources'), source))
  next_offset = known or 0
  local reason = not known and redis.call('HLEN', model_key('sources')) >= source_limit and 'too many'
    or contiguous and first > next_offset and 'ahead'
    -- A write that has been overtaken whole comes back with first > stop, and has nothing left to check.
    or first < next_offset and first <= stop and 'taken'
  if reason then return refuse({ reason, next_offset }, unpack(entries)) end
  next_offset = math.max(next_offset, stop)
end

local verdicts, new_classes = {}, {}
local class_count = (restores or #writes == 0) and 0 or redis.call('SCARD', model_key('classes'))

local function objection(write)
  local first = write.key ~= '' and redis.call('HGET', model_key('replays'), write.key)
  if first and string.match(first, '^%S*') ~= write.previous then return first end
  for place = 1, #write.settles, 2 do
    if not redis.call('ZSCORE', model_key('deadlines'), write.settles[place]) then return 'settled' end
  end
  -- An amendment corrects an id's outcome or, where it had none, holds a label until its prediction comes.
  for place = 1, #write.amends, 3 do
    local outcome = redis.call('HGET', model_key('ids'), write.amends[place]) or ''
    if outcome ~= write.amends[place + 1] then return 'settled' end
  end
  local added = {}
  for _, label in ipairs(write.labels) do
    if not new_classes[label] and (checked_against or redis.call('SISMEMBER', model_key('classes'), label) == 0) then
      added[#added + 1] = label
    end
  end
  -- A command brings no more outputs than the model has.
  if #added > 0 and not checked_against and class_count + #added > class_limit then return 'classes' end
  class_count = class_count + #added
  for _, label in ipairs(added) do new_classes[label] = true end
end

for _, write in ipairs(writes) do
  local reason = objection(write)
  if reason then verdicts[#verdicts + 1] = { write.number, reason } end
end
if #verdicts > 0 then
  touch()
  return refuse({ verdicts, 0, halted }, unpack(entries))
end

if checked_against and tonumber(checked_against) ~= get_number('revision') then
  return refuse('outdated', unpack(entries))
end

-- What frees memory is let in: rows that leave the pending ids, and a restore or reset. A second restore has to
-- queue like any write, unless it may be the only way to get a damaged model moving.
local frees = settles or restores and (get_number('restore_at') <= cursor or halted == 'damaged')
local keys_over = keyed > 0 and trim_keys(key_budget, keyed + 1000) > 0
if not frees then
  if bytes > write_limit then return refuse('no room', unpack(entries)) end
  if bytes > 0 and backlog > 0 and backlog + bytes > backlog_limit then return refuse('full', unpack(entries)) end
  if keys_over then return refuse('keys full', unpack(entries)) end
end
for _, entry in ipairs(entries) do
  if blob_expired(entry) then return refuse('expired', unpack(entries)) end
end

local time, tail = now(), start
for _, entry in ipairs(entries) do
  tail, accepted = tail + entry.positions, accepted + entry.samples
  adopt(entry)
  redis.call('XADD', model_key('queue'), whole(tail) .. '-0', 'time', whole(time), 'accepted', whole(accepted),
    'bytes', entry.bytes, entry.field, entry.value)
end
redis.call('HSET', meta, 'tail', whole(tail), 'accepted', whole(accepted), 'backlog_bytes', whole(backlog + bytes))
if source then redis.call('HSET', model_key('sources'), source, whole(next_offset)) end
local was_empty = start == cursor
if was_empty then redis.call('HSET', meta, 'waiting_since', whole(time)) end
if restores then
  redis.call('HSET', meta, 'restore_at', whole(tail))
  redis.call('DEL', model_key('classes'))
end
if next_revision then
  redis.call('HSET', model_key('revisions'), whole(checked_against + 1), next_revision)
  redis.call('HSET', meta, 'revision', whole(checked_against + 1), 'revised_at', whole(tail))
  for place = 3, #revising do redis.call('SREM', model_key('classes'), revising[place]) end
  announce('revised')
end
for label in pairs(new_classes) do redis.call('SADD', model_key('classes'), label) end

local first_keys = keyed > 0 and redis.call('EXISTS', model_key('replay_times')) == 0
local key_bytes, settled_now, expired, freed, id_bytes, outcome_bytes = 0, 0, 0, 0, 0, 0
local early, labelled, any_matched = {}, {}, settles and redis.call('EXISTS', model_key('matched')) == 1
for _, write in ipairs(writes) do
  if write.key ~= '' then
    local reply = write.digest .. ' ' .. whole(start + write.last) .. ' ' .. write.statuses
    local replaced = write.previous ~= '' and redis.call('HSTRLEN', model_key('replays'), write.key) or 0
    key_bytes = key_bytes + #reply - replaced + (replaced > 0 and 0 or 2 * #write.key)
    redis.call('HSET', model_key('replays'), write.key, reply)
    redis.call('ZADD', model_key('replay_times'), whole(time), write.key)
  end
  for place = 1, #write.settles, 2 do
    local id, outcome = write.settles[place], write.settles[place + 1]
    local record = redis.call('HGET', model_key('ids'), id)
    settled_now, freed = settled_now + 1, freed + #record
    labelled[#labelled + 1], labelled[#labelled + 2] = id, record
    if any_matched then redis.call('HDEL', model_key('matched'), id) end
    id_bytes, outcome_bytes = id_bytes + 2 * #id, outcome_bytes + #outcome
    if outcome == 'E' then expired = expired + 1 end
    redis.call('HSET', model_key('ids'), id, outcome)
    redis.call('ZREM', model_key('deadlines'), id)
    redis.call('RPUSH', model_key('settled'), id)
  end
  for place = 1, #write.amends, 3 do
    local id, before, after = unpack(write.amends, place, place + 2)
    if before == '' then
      early[#early + 1], early[#early + 2] = id, after
    else
      redis.call('HSET', model_key('ids'), id, after)
      redis.call('HINCRBY', meta, 'settled_bytes', whole(#after - #before))
    end
  end
end
if brief_budget then
  keep_briefly('early', early, tonumber(early_milliseconds), tonumber(brief_budget))
  keep_briefly('labelled', labelled, tonumber(labelled_milliseconds), tonumber(brief_budget))
end
if keyed > 0 then redis.call('HINCRBY', meta, 'replay_bytes', whole(key_bytes)) end

if settled_now > 0 then
  redis.call('HINCRBY', meta, 'pending', whole(-settled_now))
  redis.call('HINCRBY', meta, 'pending_bytes', whole(-freed))
  redis.call('HINCRBY', meta, 'expired', whole(expired))
  local count, held = redis.call('LLEN', model_key('settled')), get_number('settled_bytes') + id_bytes + outcome_bytes
  for _ = 1, math.min(count, 2 * settled_now + 1000) do
    if count <= settled_limit and held + count * SETTLED_OVERHEAD <= settled_budget then break end
    local id = redis.call('LPOP', model_key('settled'))
    count, held = count - 1, math.max(held - 2 * #id - redis.call('HSTRLEN', model_key('ids'), id), 0)
    redis.call('HDEL', model_key('ids'), id)
  end
  redis.call('HSET', meta, 'settled_bytes', whole(held),
    'pending_id_bytes', whole(math.max(get_number('pending_id_bytes') - id_bytes, 0)))
end

-- A queue that was not empty is already scheduled.
if tail > start and (was_empty or restores) or first_keys then wake(time) end
return { verdicts, start, halted }
