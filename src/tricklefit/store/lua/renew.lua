#!lua flags=allow-oom
local token, lease, most_expired = take(), take_number(), take()

if get('owner') ~= token then return 'lost' end
extend_lease(token, lease)
return redis.call('ZRANGEBYSCORE', model_key('deadlines'), '-inf', whole(now()), 'LIMIT', 0, most_expired)
