-- Put before every model's script. One call runs that script for each of several models, in turn: see the end.
-- scripts.py defines the limits of idempotency keys.

-- About what Redis spends on each of these beside its text, in bytes.
local KEY_OVERHEAD, PENDING_OVERHEAD, SETTLED_OVERHEAD = 200, 200, 100
local channel_prefix = ARGV[1]
-- Of the model whose turn it is.
local partition_prefix, model_id, meta, taken, last_argument

local function partition_key(part)
  return partition_prefix .. part
end

local function model_key(part)
  return partition_prefix .. model_id .. ':' .. part
end

-- The model's next argument, or nil if it has no more.
local function take()
  taken = taken + 1
  return taken <= last_argument and ARGV[taken] or nil
end

local function take_number()
  local word = take()
  return word and tonumber(word)
end

local function take_list(width)
  local list = {}
  for place = 1, (take_number() or 0) * (width or 1) do list[place] = take() end
  return list
end

-- A payload travels in the script if it is small, and else as a blob that was set beforehand.
local function take_payload()
  return { bytes = take(), field = take(), value = take() }
end

-- Lua itself would print large numbers with an exponent.
local function whole(number)
  return string.format('%d', number)
end

local clock
local function now()
  clock = clock or redis.call('TIME')
  return clock[1] * 1000 + math.floor(clock[2] / 1000)
end

local function get(field)
  return redis.call('HGET', meta, field)
end

local function get_number(field)
  return tonumber(get(field)) or 0
end

local function is_gone()
  return redis.call('EXISTS', meta) == 0
end

local function is_leased(time)
  return get_number('lease_until') > time
end

local function blob_expired(payload)
  return payload.field == 'blob' and redis.call('EXISTS', payload.value) == 0
end

local function adopt(payload)
  if payload.field == 'blob' then
    redis.call('PERSIST', payload.value)
    redis.call('SADD', model_key('blobs'), payload.value)
  end
end

local function drop_blob(key)
  redis.call('UNLINK', key)
  redis.call('SREM', model_key('blobs'), key)
end

-- Ends a script that wrote nothing, and frees what was set for it.
local function refuse(reply, ...)
  for _, payload in ipairs({ ... }) do
    if payload.field == 'blob' then redis.call('UNLINK', payload.value) end
  end
  return reply
end

-- Gives a replica something to confirm, where the reply rests on an earlier write that it may not have yet.
local function touch()
  redis.call('HSET', meta, 'tail', whole(get_number('tail')))
end

-- Messages are only hints, so a user who may not publish must not fail a write that has landed.
local function announce(change)
  redis.pcall('PUBLISH', channel_prefix .. 'changes', model_id .. ' ' .. change)
end

local function has_samples_to_learn()
  local tail, cursor, paused = unpack(redis.call('HMGET', meta, 'tail', 'cursor', 'paused'))
  return (tonumber(tail) or 0) > (tonumber(cursor) or 0) and not paused
end

local function first_deadline()
  return tonumber(redis.call('ZRANGE', model_key('deadlines'), 0, 0, 'WITHSCORES')[2])
end

-- Drops the oldest idempotency keys: those past their time or number, and those that `budget` has no room for once
-- they have outlived a client's retries. Returns the bytes by which the rest exceed the budget.
local function trim_keys(budget, most)
  local count = redis.call('ZCARD', model_key('replay_times'))
  if count == 0 then return 0 end
  local bytes, dropped = get_number('replay_bytes'), 0
  while count > 0 and dropped < most do
    local oldest = redis.call('ZRANGE', model_key('replay_times'), 0, 0, 'WITHSCORES')
    local key, age = oldest[1], now() - oldest[2]
    local crowded = bytes + count * KEY_OVERHEAD > budget and age >= KEY_LEAST_MILLISECONDS
    if not (crowded or age >= KEY_MILLISECONDS or count > MOST_KEYS) then break end
    count, dropped = count - 1, dropped + 1
    bytes = count > 0 and math.max(bytes - 2 * #key - redis.call('HSTRLEN', model_key('replays'), key), 0) or 0
    redis.call('HDEL', model_key('replays'), key)
    redis.call('ZREM', model_key('replay_times'), key)
  end
  if dropped > 0 then redis.call('HSET', meta, 'replay_bytes', whole(bytes)) end
  return dropped < most and math.max(bytes + count * KEY_OVERHEAD - budget, 0) or 0
end

-- Fields that are needed only for a while go into a hash that takes an older one's place when its time or its half of
-- the budget is up. So each lasts from once to twice `milliseconds` where there is room, and needs nobody to drop it.
local function keep_briefly(part, fields, milliseconds, budget)
  local newer, bytes, size = model_key(part), get_number(part .. '_bytes'), 0
  for place = 1, #fields do size = size + #fields[place] + SETTLED_OVERHEAD / 2 end
  if size == 0 or size > budget then return end
  local left = redis.call('PTTL', newer)
  if left >= 0 and (left < milliseconds or bytes + size > budget / 2) then
    redis.call('UNLINK', newer .. ':older')
    redis.call('RENAME', newer, newer .. ':older')
    left = -1
  end
  for place = 1, #fields, 1000 do
    redis.call('HSET', newer, unpack(fields, place, math.min(place + 999, #fields)))
  end
  if left < 0 then redis.call('PEXPIRE', newer, whole(2 * milliseconds)) end
  redis.call('HSET', meta, part .. '_bytes', whole(size + (left < 0 and 0 or bytes)))
end

-- The partition's work set says when each model next needs a worker. An idle model is not in it.
local function schedule(time, pause)
  local due = time
  if not (has_samples_to_learn() or get('damage')) then
    -- Keys are dropped a little late, so that one visit takes many.
    local oldest_key = tonumber(redis.call('ZRANGE', model_key('replay_times'), 0, 0, 'WITHSCORES')[2]) or math.huge
    due = math.min(first_deadline() or math.huge, oldest_key + KEY_MILLISECONDS + math.floor(KEY_MILLISECONDS / 1000))
  end
  if due == math.huge then
    redis.call('ZREM', partition_key('work'), model_id)
    return
  end
  due = math.max(due, time + pause)
  redis.call('ZADD', partition_key('work'), whole(due), model_id)
  -- Only a hint to look sooner: workers also poll the set.
  if due - time < 1000 then
    redis.pcall('PUBLISH', channel_prefix .. 'work', model_id .. ' ' .. whole(due - time))
  end
end

local function wake(time)
  if not is_leased(time) then schedule(time, 0) end
end

local function end_lease()
  redis.call('HDEL', meta, 'owner', 'lease_until')
end

local function extend_lease(token, milliseconds)
  local ends = whole(now() + milliseconds)
  redis.call('HSET', meta, 'owner', token, 'lease_until', ends)
  redis.call('ZADD', partition_key('work'), ends, model_id)
end

-- What a copy at this version lacks. If Redis has lost history, the stamps differ and the copy gets it all.
local function patches_after(version, stamp)
  if get('stamp') == stamp then return {} end
  local later = redis.call('XRANGE', model_key('state'), whole(version + 1), '+')
  local parent = later[1] and later[1][2][2]
  if parent == stamp or parent == '' then return later end
  return redis.call('XRANGE', model_key('state'), '-', '+')
end

-- A checkpoint has no parent.
local function add_patch(version, parent, stamp, position, payload)
  adopt(payload)
  redis.call('XADD', model_key('state'), whole(version) .. '-0', 'parent', parent, 'stamp', stamp, 'position', position,
    'bytes', payload.bytes, payload.field, payload.value)
  redis.call('HSET', meta, 'version', whole(version), 'stamp', stamp)
end

-- Each model has its partition's prefix, its id, and a counted list of arguments. If the script fails for one
-- model, the error stands in place of that model's reply, and the others go on.
local function for_each_model(script)
  local replies = {}
  last_argument = 1
  while last_argument < #ARGV do
    partition_prefix, model_id, taken = ARGV[last_argument + 1], ARGV[last_argument + 2], last_argument + 3
    meta, last_argument = model_key('meta'), taken + ARGV[taken]
    local ran, reply = pcall(script)
    replies[#replies + 1] = ran and reply or { err = type(reply) == 'table' and reply.err or tostring(reply) }
  end
  return replies
end
