#!lua flags=no-writes
local version, stamp = take_number(), take()

if is_gone() then return 'gone' end
return { redis.call('HGETALL', meta), patches_after(version, stamp) }
