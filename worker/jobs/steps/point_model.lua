-- Point a name at a job that succeeded. Returns 'pointed' and the record, or the reason why not.
local model, job = key('model', given.id), key('job', given.job)
if field(job, 'owner') ~= given.owner then return {'no_job'} end
if field(job, 'status') ~= 'succeeded' then return {'no_result', field(job, 'status')} end

local current = field(model, 'job')
if not current then
  local refusal = over_quota(given.owner, given.size)
  if refusal then return refusal end
  redis.call('HSET', model, 'version', given.version, 'id', cjson.encode(given.id), 'name', given.name,
    'owner', cjson.encode(given.owner), 'history', '[]')
  redis.call('ZADD', key('models', given.owner), count('sequence', 1), given.id)
  charge(model, given.size)
end

if current ~= given.job then
  local history = history_without(model, given.job)
  if current then table.insert(history, 1, {job = current, updated_at = field(model, 'updated_at')}) end
  redis.call('HSET', model, 'job', cjson.encode(given.job), 'updated_at', now)
  redis.call('SADD', key('holders', given.job), given.id)
  redis.call('ZREM', key('finished'), given.job)
  if #history >= tonumber(given.held) then let_go(given.id, table.remove(history).job) end
  set_history(model, history)
end
return {'pointed', unpack(redis.call('HGETALL', model))}
