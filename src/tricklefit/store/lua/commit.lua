#!lua flags=allow-oom
-- Ends a turn: the new state and the cursor move together or not at all. It runs at the memory limit too,
-- since it is what frees memory.
local token, previous_cursor, cursor = take(), take_number(), take_number()
local learned, freed_bytes, recent, pause = take(), take_number(), take(), take_number()
local is_checkpoint, patch_cost, patch = take() == '1', take(), take_payload()
local skips, spent_blobs, fit_result, fit_limit = take_list(2), take_list(), take(), take_number()
local new_params, summary, rule = take(), take(), take()

if get('owner') ~= token or get_number('cursor') ~= previous_cursor then return refuse('lost', patch) end
if blob_expired(patch) then return 'expired' end

local version = get_number('version') + 1
if is_checkpoint then
  redis.call('UNLINK', model_key('state'))
  add_patch(version, '', token, whole(cursor), patch)
  redis.call('HSET', meta, 'checkpoint_bytes', patch.bytes, 'patch_bytes', '0', 'rule', rule)
  redis.call('HDEL', meta, 'damage')
else
  add_patch(version, get('stamp'), token, whole(cursor), patch)
  redis.call('HINCRBY', meta, 'patch_bytes', patch_cost)
end

if new_params ~= '' then redis.call('SET', model_key('params'), new_params) end
if summary ~= '' then redis.call('HSET', meta, 'summary', summary) end

local backlog = cursor < get_number('tail') and math.max(get_number('backlog_bytes') - freed_bytes, 0) or 0
redis.call('HSET', meta, 'cursor', whole(cursor), 'backlog_bytes', whole(backlog), 'recent', recent)
redis.call('HINCRBY', meta, 'learned', learned)
for place = 1, #skips, 2 do redis.call('HINCRBY', meta, 'skip:' .. skips[place], skips[place + 1]) end
redis.call('XTRIM', model_key('queue'), 'MINID', whole(cursor + 1) .. '-0')
local oldest = redis.call('XRANGE', model_key('queue'), '-', '+', 'COUNT', 1)[1]
if oldest then redis.call('HSET', meta, 'waiting_since', tonumber(oldest[2][2]) and oldest[2][2] or '0') end
for _, key in ipairs(spent_blobs) do drop_blob(key) end

if fit_result ~= '' then
  redis.call('HSET', model_key('fits'), whole(cursor), fit_result)
  local positions = redis.call('HKEYS', model_key('fits'))
  table.sort(positions, function(a, b) return tonumber(a) < tonumber(b) end)
  for place = 1, #positions - fit_limit do
    if tonumber(positions[place]) < cursor then redis.call('HDEL', model_key('fits'), positions[place]) end
  end
end

end_lease()
schedule(now(), pause)
announce('learned')
return 'ok'
