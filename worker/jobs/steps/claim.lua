-- Give a queued job to one worker. Any other message for the same job finds nothing to claim.
local job = key('job', given.id)
if field(job, 'status') ~= 'queued' or field(job, 'version') > tonumber(given.version) then return false end
even_when_full()
set_status(given.id, 'running')
redis.call('HSET', job, 'token', given.token)
redis.call('HSETNX', job, 'started_at', now)
redis.call('HINCRBY', job, 'attempts', 1)
redis.call('ZADD', key('leases'), now + given.lease_ms, given.id)
-- Another release of the engine may not understand the checkpoint, so the fit starts over.
if redis.call('HGET', job, 'engine') ~= given.engine then redis.call('HDEL', job, 'checkpoint', 'checkpoint_at') end
return redis.call('HGETALL', job)
