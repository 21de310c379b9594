-- Put in front of every step. Redis does not undo a script that fails halfway, so no step starts unless
-- our user may run every command that the service sends, Celery's included. Redis 6 cannot be asked.
if redis.acl_check_cmd then
  local prefix = ARGV[2]
  local job, queue, channel = prefix .. 'job:0', prefix .. 'celery:short', prefix .. 'changes'
  local missing = {}
  local function need(command, ...)
    if not redis.acl_check_cmd(command, ...) then table.insert(missing, '+' .. string.lower(command)) end
  end
  -- Redis wants the right number of arguments, and looks at those that are keys or channels.
  for command in string.gmatch('EXEC MULTI PING TIME', '%S+') do need(command) end
  for command in string.gmatch('DEL EXISTS HVALS LLEN PERSIST SMEMBERS UNLINK ZCARD HGETALL', '%S+') do
    need(command, job)
  end
  for command in string.gmatch('EXPIRE HDEL HGET HMGET HSTRLEN LINDEX RENAME RPUSH SADD SREM ZREM ZSCORE', '%S+') do
    need(command, job, job)
  end
  for command in string.gmatch('HINCRBY HSET HSETNX XRANGE ZADD ZCOUNT ZRANGE ZRANGEBYSCORE ZREMRANGEBYSCORE ZREVRANGEBYSCORE', '%S+') do
    need(command, job, 0, 0)
  end
  need('XADD', job, '*', 0, 0)
  need('LPUSH', queue, 0)
  need('BRPOP', queue, 0)
  local commands = #missing
  need('PUBLISH', channel, 0)
  need('SUBSCRIBE', channel)
  if #missing > 0 then
    local where = commands > 0 and 'the keys ~' .. prefix .. '* and ' or ''
    return redis.error_reply('NOPERM Our Redis user needs ' .. table.concat(missing, ' ') .. ', with access to ' ..
      where .. 'the channel &' .. channel .. '. Grant that with ACL SETUSER.')
  end
end

