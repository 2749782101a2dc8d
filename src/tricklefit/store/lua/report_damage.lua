#!lua flags=allow-oom
local damage = take()

if is_gone() then return 'gone' end
if redis.call('HSETNX', meta, 'damage', damage) == 1 then wake(now()) end
return 'ok'
