-- Find the jobs that lost their worker or message and the files that lost their writer, and apply the retention.
-- Returns the tickets that need a message, and the ids whose lease ran out.
local BATCH, GRACE_MS = 200, 2000
even_when_full()
local tickets, expired = {}, {}

local function before(index, time)
  return redis.call('ZRANGEBYSCORE', index, '-inf', time, 'LIMIT', 0, BATCH)
end

-- No sweep for a while may mean that Redis was down, when no lease could be renewed: give them time.
local sweeps = key('sweeps')
if now - (field(sweeps, 'last') or 0) > 2 * GRACE_MS then redis.call('HSET', sweeps, 'resumed', now) end
redis.call('HSET', sweeps, 'last', now)

if now - field(sweeps, 'resumed') > GRACE_MS then
  for _, file in ipairs(redis.call('ZRANGEBYSCORE', key('loose'), '(0', now, 'LIMIT', 0, BATCH)) do
    redis.call('ZADD', key('loose'), 0, file)
  end
  expired = before(key('leases'), now)
  for _, id in ipairs(expired) do
    local job = key('job', id)
    if field(job, 'attempts') >= tonumber(given.max_attempts) then
      redis.call('HSET', job, 'error', given.error)
      finish(id, 'failed')
    else
      count('requeues:lease_expired', 1)
      table.insert(tickets, enqueue(id, field(job, 'lane')))
    end
  end
end

-- Messages are taken in order, so one sent well before the oldest that still waits has been lost.
for _, lane in ipairs({'short', 'long'}) do
  local message = redis.call('LINDEX', key('celery', lane), -1)
  local oldest = message and tonumber(string.match(cjson.decode(message).headers.id, '%d+$')) or now
  for _, id in ipairs(before(key('queued', lane), oldest - GRACE_MS)) do
    redis.call('ZADD', key('queued', lane), now, id)
    count('requeues:message_lost', 1)
    table.insert(tickets, {id, lane, now})
  end
end

if given.retention_ms then
  for _, id in ipairs(before(key('finished'), now - given.retention_ms)) do delete_job(id) end
  for _, id in ipairs(before(key('datasets'), now - given.retention_ms)) do delete_dataset(id) end
end

redis.call('ZREMRANGEBYSCORE', key('workers'), '-inf', now)
if given.worker then redis.call('ZADD', key('workers'), now + given.lease_ms, given.worker) end
return {tickets, expired}
