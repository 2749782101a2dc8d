#!lua
-- Keeps predictions until their labels come. Each request is taken whole or not at all.
local wait, count_limit, byte_limit = take_number(), take_number(), take_number()
local budget, backlog_limit, key_budget = take_number(), take_number(), take_number()

if is_gone() then return 'gone' end

-- A record is 'P', the row's size in four bytes, the row, and what was served.
local function row_of(record)
  local a, b, c, d = string.byte(record, 2, 5)
  return string.sub(record, 1, 5 + ((a * 256 + b) * 256 + c) * 256 + d)
end

local time, replies = now(), {}
local deadline, earliest = whole(time + wait), first_deadline()
local early, older_early = model_key('early'), model_key('early:older')
local any_early, matched = redis.call('EXISTS', early, older_early) > 0, false

-- A label that came first is set aside for the worker, to whom the prediction is then due at once.
local function has_label(id)
  local label = any_early and (redis.call('HGET', early, id) or redis.call('HGET', older_early, id))
  if label then
    redis.call('HSET', model_key('matched'), id, label)
    redis.call('HDEL', early, id)
    redis.call('HDEL', older_early, id)
    matched = true
  end
  return label
end

local count, bytes, id_bytes = get_number('pending'), get_number('pending_bytes'), get_number('pending_id_bytes')
-- Labels and expiry are never refused, so what they add beyond other limits is held against new ids.
budget = budget - math.max(get_number('backlog_bytes') - backlog_limit, 0) - trim_keys(key_budget, 1000)
for request = 1, take_number() do
  local list, statuses, fresh, order, fresh_bytes, fresh_id_bytes = take_list(2), {}, {}, {}, 0, 0
  for place = 1, #list, 2 do
    local id, record = list[place], list[place + 1]
    local first = fresh[id] or redis.call('HGET', model_key('ids'), id)
    if not first then
      fresh[id], order[#order + 1] = record, id
      fresh_bytes, fresh_id_bytes = fresh_bytes + #record, fresh_id_bytes + 2 * #id
      statuses[#statuses + 1] = 'k'
    else
      statuses[#statuses + 1] = string.sub(first, 1, 1) == 'P' and row_of(first) == row_of(record) and 'r' or 'c'
    end
  end
  local cost = bytes + fresh_bytes + id_bytes + fresh_id_bytes + (count + #order) * PENDING_OVERHEAD
  if #order > 0 and (count + #order > count_limit or bytes + fresh_bytes > byte_limit or cost > budget) then
    replies[request] = 'full'
  else
    for _, id in ipairs(order) do
      redis.call('HSET', model_key('ids'), id, fresh[id])
      redis.call('ZADD', model_key('deadlines'), has_label(id) and whole(time) or deadline, id)
    end
    count, bytes, id_bytes = count + #order, bytes + fresh_bytes, id_bytes + fresh_id_bytes
    replies[request] = table.concat(statuses)
  end
end
redis.call('HSET', meta, 'pending', whole(count), 'pending_bytes', whole(bytes), 'pending_id_bytes', whole(id_bytes))
if matched or not earliest then wake(time) end
return replies
