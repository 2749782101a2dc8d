#!lua flags=allow-oom
local paused = take() == '1'

if is_gone() then return 'gone' end
if paused then
  redis.call('HSET', meta, 'paused', '1')
  -- A turn under way can no longer commit, so nothing is learned after the reply.
  end_lease()
else
  redis.call('HDEL', meta, 'paused')
end
wake(now())
return 'ok'
