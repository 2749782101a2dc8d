#!lua flags=allow-oom
-- Removes snapshots, and adds one unless its id is empty.
local removed, id, info, automatic, payload = take_list(2), take(), take(), take() == '1', take_payload()
local most_manual, manual_budget = take_number(), take_number()

if is_gone() then return refuse('gone', payload) end
if id ~= '' and not automatic then
  local count, bytes = 0, tonumber(payload.bytes)
  for _, other in ipairs(redis.call('HVALS', model_key('snapshots'))) do
    if string.find(other, '"automatic":false', 1, true) then
      count, bytes = count + 1, bytes + string.match(other, '"bytes":(%d+)')
    end
  end
  if count >= most_manual then return refuse('too many', payload) end
  if bytes > manual_budget then return refuse(count > 0 and 'too large' or 'no room', payload) end
end
if blob_expired(payload) then return 'expired' end

for place = 1, #removed, 2 do
  redis.call('HDEL', model_key('snapshots'), removed[place])
  drop_blob(removed[place + 1])
end
if id ~= '' then
  adopt(payload)
  redis.call('HSET', model_key('snapshots'), id, info)
end
if automatic then redis.call('HSET', meta, 'snapshot_at', whole(now())) end
return 'ok'
