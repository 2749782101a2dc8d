#!lua
local name, rule, task, spec_json, stamp, recent = take(), take(), take(), take(), take(), take()
local labels, checkpoint = take_list(), take_payload()

if redis.call('HEXISTS', names, name) == 1 then return refuse('taken', checkpoint) end
if blob_expired(checkpoint) then return 'expired' end

local time = whole(now())
redis.call('HSET', names, name, model_id)
redis.call('HSET', meta, 'name', name, 'rule', rule, 'task', task, 'created', time, 'snapshot_at', time,
  'checkpoint_bytes', checkpoint.bytes, 'recent', recent)
redis.call('SET', spec, spec_json)
for _, label in ipairs(labels) do redis.call('SADD', classes, label) end
add_patch(1, '', stamp, '0', checkpoint)
return 'ok'
