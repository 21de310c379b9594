-- Give one worker the oldest job of the owner who was served longest ago.
-- Returns the values of a `Claim`, 'no_room' if that job must wait for memory, or nothing if none is queued.
local lane, queued = given.lane, key('queued', given.lane)
if redis.call('EXISTS', queued) == 0 then return false end
even_when_full()

-- The job that this message was counted on to start. If an earlier release queued it, it is in no line yet.
local addressee = redis.call('ZRANGEBYSCORE', queued, given.sent_at, given.sent_at, 'LIMIT', 0, 1)[1]
if addressee then join_line(addressee, lane) end

local function next_in_turn()
  while true do
    local owner = redis.call('ZRANGE', key('turns', lane), 0, 0)[1]
    if not owner then return end
    local id = redis.call('ZRANGE', key('line', lane, owner), 0, 0)[1]
    -- A process of an earlier release takes jobs from the queue, but not from their line.
    if redis.call('ZSCORE', queued, id) and field(key('job', id), 'version') <= tonumber(given.version) then
      return id, owner
    end
    leave_line(id, lane, owner)
  end
end

local function memory_of(job) return math.min(field(job, 'memory_bytes') or 0, tonumber(given.job_bytes)) end

local function has_room(job)
  local all, long = memory_of(job), memory_of(job)
  for _, id in ipairs(redis.call('SMEMBERS', key('running', given.worker))) do
    local other = key('job', id)
    if field(other, 'status') == 'running' and field(other, 'worker') == given.worker then
      all = all + memory_of(other)
      if field(other, 'lane') == 'long' then long = long + memory_of(other) end
    end
  end
  return all <= tonumber(given.worker_bytes) and (lane == 'short' or long <= tonumber(given.long_bytes))
end

local id, owner = next_in_turn()
if not id then return false end
local job = key('job', id)
if not has_room(job) then return 'no_room' end

-- This job's own message is still to come, and now stands for the job that it has passed.
if addressee then redis.call('ZADD', queued, redis.call('ZSCORE', queued, id), addressee) end
local turn = count('sequence', 1)
redis.call('HSET', key('served'), lane .. ':' .. owner, turn)
redis.call('ZADD', key('turns', lane), turn, owner)

set_status(id, 'running')
redis.call('HSET', job, 'token', given.token, 'worker', cjson.encode(given.worker))
redis.call('HSETNX', job, 'started_at', now)
redis.call('HINCRBY', job, 'attempts', 1)
redis.call('SADD', key('running', given.worker), id)
redis.call('ZADD', key('leases'), now + given.lease_ms, id)
-- Another release of the engine may not understand the checkpoint, so the fit starts over.
if redis.call('HGET', job, 'engine') ~= given.engine then redis.call('HDEL', job, 'checkpoint', 'checkpoint_at') end
return redis.call('HMGET', job, 'id', 'attempts', 'timeout_seconds', 'spent_seconds', 'memory_bytes')
