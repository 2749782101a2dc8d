#!lua flags=allow-oom
-- Removes snapshots, and adds one unless its id is empty.
local removed, id, info, automatic, payload = take_list(2), take(), take(), take() == '1', take_payload()

if is_gone() then return refuse('gone', payload) end
if blob_expired(payload) then return 'expired' end

for place = 1, #removed, 2 do
  redis.call('HDEL', snapshots, removed[place])
  drop_blob(removed[place + 1])
end
if id ~= '' then
  adopt(payload)
  redis.call('HSET', snapshots, id, info)
end
if automatic then redis.call('HSET', meta, 'snapshot_at', whole(now())) end
return 'ok'
