-- Extend the lease and store the progress. Returns how many short jobs wait, or nothing if the lease is lost.
if not holds_lease() then return false end
even_when_full()
redis.call('ZADD', key('leases'), now + given.lease_ms, given.id)
record_progress()
if given.batch then announce(given.id) end
return redis.call('ZCARD', key('queued', 'short'))
