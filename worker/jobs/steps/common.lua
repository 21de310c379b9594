-- Put in front of every step. Keys, after the prefix:
--
--   job:ID               hash    the record (JSON values), and the job's inline data, token and checkpoint
--   progress:ID          stream  batches of iterations, each under the number of its last
--   jobs:OWNER           zset    ids by order of submission; also jobs:OWNER:STATUS and jobs:OWNER:name:HASH
--   idempotency:OWNER    hash    hash of an Idempotency-Key -> id
--   queued:LANE          zset    ids, each with the time of one message that is on its way to a worker
--   line:LANE:OWNER      zset    the same ids, of one owner, by order of submission
--   turns:LANE           zset    the owners that have a line, by when they were last served
--   served               hash    LANE:OWNER -> when that was, as a sequence number
--   running:WORKER       set     the ids that a worker has claimed, and has set memory aside for
--   leases               zset    running ids by the end of their lease
--   finished             zset    ids by the time they ended, but for those that a name holds, which never expire
--   dataset:ID           hash    the record, and how many jobs use it
--   chunks:ID            list    the table, as an Arrow stream, unless the record names a `file`
--   datasets:OWNER       zset    ids by order of upload; a deleted dataset is absent, though jobs may hold it
--   datasets             zset    the same ids, of all owners, by the time of their last use
--   model:ID             hash    a named model, under a hash of its owner and name
--   models:OWNER         zset    those ids, by order of creation
--   holders:ID           set     the named models that hold this job, as their current one or in their history
--   webhook:ID           hash    the job as it ended, until its webhook is delivered
--   webhooks:RECEIVER    zset    those ids, for one entry of the allowed list, by the time of their next try
--   receivers            set     the hashes of the entries that have any
--   stored               hash    owner -> bytes
--   filed                hash    owner -> those of its bytes that are in files
--   storage              hash    the `id` of the marker that lies among the files, if files are in use
--   loose                zset    files that no record names: by when their writer counts as gone, or 0 to delete
--   metrics              hash    counters
--   workers              zset    names by the time they count as gone

local given = {}
for i = 1, #ARGV, 2 do given[ARGV[i]] = ARGV[i + 1] end

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function key(...) return given.prefix .. table.concat({...}, ':') end

local function field(record, name)
  local value = redis.call('HGET', record, name)
  return value and value ~= 'null' and cjson.decode(value) or nil
end

local function count(name, amount) return redis.call('HINCRBY', key('metrics'), name, amount) end

-- A full Redis refuses a script's first write only, and never refuses a deletion.
-- Steps that must go on when Redis is full, so that accepted jobs can end, call this first.
local function even_when_full() redis.call('DEL', key('nothing')) end

local function over_quota(owner, size, in_file)
  local stored = (redis.call('HGET', key('stored'), owner) or 0) + size
  if stored > tonumber(given.max_stored_bytes) then return {'over_quota'} end
  local in_redis = stored - (redis.call('HGET', key('filed'), owner) or 0)
  if not in_file and in_redis > tonumber(given.max_redis_bytes) then return {'over_redis_quota'} end
end

local function charge(record, size)
  redis.call('HINCRBY', record, 'size', size)
  redis.call('HINCRBY', key('stored'), field(record, 'owner'), size)
end

-- A file is always in `loose` or named by one record, from before its first byte until after its removal.
local function is_being_written(file) return tonumber(redis.call('ZSCORE', key('loose'), file) or 0) > 0 end

local function attach_file(record, file, size)
  redis.call('ZREM', key('loose'), file)
  redis.call('HSET', record, 'file', cjson.encode(file), 'file_bytes', size, 'version', given.version)
  redis.call('HINCRBY', key('filed'), field(record, 'owner'), size)
end

local function detach_file(record)
  local file = field(record, 'file')
  if not file then return end
  redis.call('ZADD', key('loose'), 0, file)
  redis.call('HINCRBY', key('filed'), field(record, 'owner'), 0 - field(record, 'file_bytes'))
end

-- Tell the API processes of a change, as `ID`, or of a job's last one, as `ID end`.
local function announce(id, last) redis.call('PUBLISH', key('changes'), last and id .. ' end' or id) end

local function join_line(id, lane)
  local job = key('job', id)
  local owner = field(job, 'owner')
  redis.call('ZADD', key('line', lane, owner), field(job, 'sequence'), id)
  redis.call('ZADD', key('turns', lane), 'NX', redis.call('HGET', key('served'), lane .. ':' .. owner) or 0, owner)
end

local function leave_line(id, lane, owner)
  redis.call('ZREM', key('line', lane, owner), id)
  if redis.call('EXISTS', key('line', lane, owner)) == 0 then redis.call('ZREM', key('turns', lane), owner) end
end

-- Take a job out of everything that lists it under its present status.
local function leave_status(id)
  local job = key('job', id)
  local status = field(job, 'status')
  if not status then return end
  local owner, lane, worker = field(job, 'owner'), field(job, 'lane'), field(job, 'worker')
  redis.call('ZREM', key('jobs', owner, status), id)
  if status == 'queued' then
    redis.call('ZREM', key('queued', lane), id)
    leave_line(id, lane, owner)
  elseif status == 'running' then
    redis.call('ZREM', key('leases'), id)
    if worker then redis.call('SREM', key('running', worker), id) end
    redis.call('HDEL', job, 'token', 'worker')
  end
  count('jobs:' .. status, -1)
end

local function set_status(id, status)
  local job = key('job', id)
  leave_status(id)
  redis.call('HSET', job, 'status', cjson.encode(status))
  redis.call('ZADD', key('jobs', field(job, 'owner'), status), field(job, 'sequence'), id)
  count('jobs:' .. status, 1)
  announce(id, status ~= 'queued' and status ~= 'running')
end

-- Returns the ticket for which the caller sends a message.
local function enqueue(id, lane)
  set_status(id, 'queued')
  redis.call('HSET', key('job', id), 'lane', cjson.encode(lane))
  redis.call('ZADD', key('queued', lane), now, id)
  join_line(id, lane)
  return {id, lane, now}
end

-- The record is copied, as the job may be deleted before its receiver answers.
local function queue_webhook(id)
  local job, notice = key('job', id), key('webhook', id)
  local receiver, size = field(job, 'receiver'), 0
  if not receiver then return end
  for _, name in ipairs(field(job, 'told')) do
    local value = redis.call('HGET', job, name)
    if value then
      redis.call('HSET', notice, name, value)
      size = size + #value
    end
  end
  charge(notice, size)
  redis.call('ZADD', key('webhooks', receiver), now, id)
  redis.call('SADD', key('receivers'), receiver)
end

local function finish(id, status)
  local job = key('job', id)
  set_status(id, status)
  redis.call('HSET', job, 'finished_at', now)
  redis.call('HDEL', job, 'checkpoint')
  redis.call('ZADD', key('finished'), now, id)
  count('finished:' .. status, 1)
  -- Durations are counted under the power of four, in ms, that they do not exceed.
  local duration, bound = now - field(job, 'created_at'), 4
  while bound < duration do bound = bound * 4 end
  count('duration:' .. bound, 1)
  count('duration_sum', duration)
  queue_webhook(id)
end

local function holds_lease()
  return redis.call('HGET', key('job', given.id), 'token') == given.token
end

-- What a running job has to report. Safe to repeat when the reply was lost.
local function record_progress()
  local job = key('job', given.id)
  redis.call('HSET', job, 'spent_seconds', given.spent_seconds)
  if given.checkpoint then
    redis.call('HSET', job, 'checkpoint', given.checkpoint, 'checkpoint_at', given.checkpoint_at, 'engine', given.engine)
  end
  if given.progress then redis.call('HSET', job, 'progress', given.progress) end
  if given.batch and tonumber(given.recorded) > (field(job, 'recorded') or 0) then
    redis.call('XADD', key('progress', given.id), given.recorded .. '-0', 'items', given.batch)
    redis.call('HSET', job, 'recorded', given.recorded)
    charge(job, #given.batch)
  end
end

-- A dataset's bytes go when its owner has deleted it and no job uses it.
local function free_dataset(id)
  local dataset = key('dataset', id)
  if field(dataset, 'jobs') > 0 or redis.call('ZSCORE', key('datasets'), id) then return end
  charge(dataset, 0 - field(dataset, 'size'))
  detach_file(dataset)
  redis.call('UNLINK', dataset, key('chunks', id))
end

local function delete_dataset(id)
  redis.call('ZREM', key('datasets', field(key('dataset', id), 'owner')), id)
  redis.call('ZREM', key('datasets'), id)
  free_dataset(id)
end

local function history_without(model, job_id)
  local history = {}
  for _, earlier in ipairs(field(model, 'history')) do
    if earlier.job ~= job_id then table.insert(history, earlier) end
  end
  return history
end

local function set_history(model, history)
  redis.call('HSET', model, 'history', #history > 0 and cjson.encode(history) or '[]')
end

-- A job may expire again once no name holds it.
local function let_go(model_id, job_id)
  redis.call('SREM', key('holders', job_id), model_id)
  if redis.call('EXISTS', key('holders', job_id)) == 0 then
    redis.call('ZADD', key('finished'), field(key('job', job_id), 'finished_at'), job_id)
  end
end

local function delete_job(id)
  local job = key('job', id)
  local owner, dataset = field(job, 'owner'), field(job, 'dataset')
  local name_hash, retry_key = field(job, 'name_hash'), field(job, 'idempotency_key')
  leave_status(id)
  redis.call('ZREM', key('jobs', owner), id)
  redis.call('ZREM', key('finished'), id)
  if name_hash then redis.call('ZREM', key('jobs', owner, 'name', name_hash), id) end
  if retry_key then redis.call('HDEL', key('idempotency', owner), retry_key) end
  if dataset then
    redis.call('HINCRBY', key('dataset', dataset), 'jobs', -1)
    free_dataset(dataset)
  end
  charge(job, 0 - field(job, 'size'))
  detach_file(job)
  redis.call('UNLINK', job, key('progress', id))
  announce(id, true)
end

