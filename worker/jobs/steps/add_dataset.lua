-- Make uploaded chunks a dataset. Called first without them, as the same table may be stored already.
local dataset = key('dataset', given.id)
if redis.call('EXISTS', dataset) == 0 then
  if over_quota(given.owner, given.size) then return 'over_quota' end
  if not given.upload or redis.call('LLEN', given.upload) ~= tonumber(given.chunks) then return 'needs_chunks' end
  redis.call('RENAME', given.upload, key('chunks', given.id))
  redis.call('PERSIST', key('chunks', given.id))
  redis.call('HSET', dataset, 'version', given.version, 'id', cjson.encode(given.id), 'owner', cjson.encode(given.owner),
    'rows', given.rows, 'columns', given.columns, 'jobs', 0)
  charge(dataset, given.size)
end
redis.call('HSET', dataset, 'name', given.name, 'created_at', now, 'reading', given.reading, 'layout', given.layout)
redis.call('ZADD', key('datasets', given.owner), count('sequence', 1), given.id)
redis.call('ZADD', key('datasets'), now, given.id)
return 'added'
