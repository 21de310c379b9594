-- Read the number of live workers, the length of each lane's queue, the bytes stored, and the counters.
local stored = 0
for _, size in ipairs(redis.call('HVALS', key('stored'))) do stored = stored + size end
return {
  redis.call('ZCOUNT', key('workers'), now, '+inf'),
  {redis.call('ZCARD', key('queued', 'short')), redis.call('ZCARD', key('queued', 'long'))},
  stored,
  redis.call('HGETALL', key('metrics')),
}
