#!lua flags=no-writes
local token, after, last, most = take(), take_number(), take(), take()

if get('owner') ~= token then return 'lost' end
return redis.call('XRANGE', model_key('queue'), whole(after + 1), last, 'COUNT', most)
