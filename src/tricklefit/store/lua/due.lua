#!lua flags=no-writes
-- The models of one partition that are due within ARGV[1] milliseconds, the longest overdue first.
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local due = redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', string.format('%.0f', now + ARGV[1]), 'WITHSCORES',
  'LIMIT', 0, 1000)
for place = 2, #due, 2 do due[place] = due[place] - now end
return due
