#!lua
local name, rule, task, spec_json, stamp, recent = take(), take(), take(), take(), take(), take()
local summary, labels, checkpoint, has_room = take(), take_list(), take_payload(), take() == '1'

local holder = redis.call('HGET', partition_key('names'), name)
if holder then
  -- Written again for a replica to confirm: a client that repeats its request takes this reply for success.
  redis.call('HSET', partition_key('names'), name, holder)
  return refuse('taken', checkpoint)
end
if not has_room then return refuse('no room', checkpoint) end
if blob_expired(checkpoint) then return 'expired' end

local time = whole(now())
redis.call('HSET', partition_key('names'), name, model_id)
redis.call('HSET', meta, 'name', name, 'rule', rule, 'task', task, 'created', time, 'snapshot_at', time,
  'checkpoint_bytes', checkpoint.bytes, 'recent', recent, 'summary', summary)
redis.call('SET', model_key('spec'), spec_json)
for _, label in ipairs(labels) do redis.call('SADD', model_key('classes'), label) end
add_patch(1, '', stamp, '0', checkpoint)
return 'ok'
