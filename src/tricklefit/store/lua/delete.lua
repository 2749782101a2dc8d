#!lua flags=allow-oom
if is_gone() then return 'gone' end

redis.call('HDEL', names, get('name'))
redis.call('ZREM', work, model_id)
-- The blobs are not declared, but share the slot; listing them first would race with the writers.
for _, key in ipairs(redis.call('SMEMBERS', blobs)) do redis.call('UNLINK', key) end
redis.call('UNLINK', unpack(KEYS, 3))
announce('deleted')
return 'ok'
