#!lua flags=allow-oom
-- Ends a turn that learned nothing.
local token, pause, damage = take(), take_number(), take()

if get('owner') ~= token then return 'lost' end
if damage ~= '' then redis.call('HSET', meta, 'damage', damage) end
end_lease()
schedule(now(), pause)
return 'ok'
