#!lua flags=allow-oom
-- Starts a worker's turn on a model, if the model needs one and nobody else has it.
local token, lease, version, stamp = take(), take_number(), take_number(), take()
local most_entries, most_expired = take(), take()

if is_gone() then return 'gone' end
local time = now()
if is_leased(time) then return 'busy' end

trim_keys(math.huge, 1000)
local learning = has_samples_to_learn()
local expired = redis.call('ZRANGEBYSCORE', model_key('deadlines'), '-inf', whole(time), 'LIMIT', 0, most_expired)
if not (learning or #expired > 0 or get('damage')) then
  if (tonumber(redis.call('ZSCORE', partition_key('work'), model_id)) or 0) <= time then schedule(time, 0) end
  return 'idle'
end

extend_lease(token, lease)
local entries = learning
  and redis.call('XRANGE', model_key('queue'), whole(get_number('cursor') + 1), '+', 'COUNT', most_entries)
return { redis.call('HGETALL', meta), patches_after(version, stamp), entries or {}, expired, time }
