-- Hand a running job back to a queue, at no cost in attempts.
if not holds_lease() then return false end
even_when_full()
record_progress()
redis.call('HINCRBY', key('job', given.id), 'attempts', -1)
if given.memory_bytes then redis.call('HSET', key('job', given.id), 'memory_bytes', given.memory_bytes) end
count('requeues:released', 1)
return enqueue(given.id, given.lane)
