-- Accept a job, unless it is a retry or its owner is at a limit.
local job = key('job', given.id)
local size = #given.spec + #given.options + #(given.data or '')

if given.idempotency_key then
  local first = redis.call('HGET', key('idempotency', given.owner), given.idempotency_key)
  if first then return {'retry'} end
end
if given.dataset and not redis.call('ZSCORE', key('datasets', given.owner), given.dataset) then
  return {'no_dataset'}
end
if redis.call('ZCARD', key('jobs', given.owner, 'queued')) >= tonumber(given.max_queued_jobs) then
  return {'queue_full'}
end
local refusal = over_quota(given.owner, size)
if refusal then return refusal end

local sequence = count('sequence', 1)
redis.call('HSET', job, 'version', given.version, 'sequence', sequence, 'created_at', now, 'attempts', 0)
for _, name in ipairs({'id', 'owner', 'dataset', 'cluster', 'receiver', 'name_hash', 'idempotency_key', 'fingerprint'}) do
  if given[name] then redis.call('HSET', job, name, cjson.encode(given[name])) end
end
for _, name in ipairs({'name', 'spec', 'options', 'data', 'source', 'told', 'timeout_seconds', 'memory_bytes'}) do
  if given[name] then redis.call('HSET', job, name, given[name]) end
end
charge(job, size)
redis.call('ZADD', key('jobs', given.owner), sequence, given.id)
if given.name_hash then redis.call('ZADD', key('jobs', given.owner, 'name', given.name_hash), sequence, given.id) end
if given.idempotency_key then redis.call('HSET', key('idempotency', given.owner), given.idempotency_key, given.id) end
if given.dataset then
  redis.call('HINCRBY', key('dataset', given.dataset), 'jobs', 1)
  redis.call('ZADD', key('datasets'), now, given.dataset)
end
enqueue(given.id, given.lane)
return {'accepted', now}
