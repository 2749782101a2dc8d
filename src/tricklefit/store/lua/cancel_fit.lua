#!lua flags=allow-oom
-- A fit that has a result before its turn is passed over.
local position, result = take_number(), take()

if is_gone() then return 'gone' end
if position <= get_number('cursor') or position > get_number('tail') then return 'not queued' end
redis.call('HSET', model_key('fits'), whole(position), result)
-- If it is running, it can no longer commit.
local next_entry = redis.call('XRANGE', model_key('queue'), whole(get_number('cursor') + 1), '+', 'COUNT', 1)[1]
if next_entry and next_entry[1] == whole(position) .. '-0' then
  end_lease()
  wake(now())
end
return 'ok'
