#!lua flags=allow-oom
local keys = take_list()

if is_gone() then return 'gone' end

redis.call('HDEL', partition_key('names'), get('name'))
redis.call('ZREM', partition_key('work'), model_id)
-- The blobs are not declared, but share the slot; listing them first would race with the writers.
for _, key in ipairs(redis.call('SMEMBERS', model_key('blobs'))) do redis.call('UNLINK', key) end
redis.call('UNLINK', unpack(keys))
announce('deleted')
return 'ok'
