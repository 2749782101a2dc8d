#!lua flags=allow-oom
-- Notes that a model was deleted, or clears that note unless a later one has replaced it.
local action, token = ARGV[1], ARGV[2]
if action == 'note' then
  redis.call('SET', KEYS[1], token)
elseif redis.call('GET', KEYS[1]) == token then
  redis.call('DEL', KEYS[1])
end
