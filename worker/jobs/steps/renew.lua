-- Make the lease end `lease_ms` from now, if that is given.
-- Returns how many short jobs wait, or nothing if the lease is lost.
if not holds_lease() then return false end
if given.lease_ms then
  even_when_full()
  redis.call('ZADD', key('leases'), now + given.lease_ms, given.id)
end
return redis.call('ZCARD', key('queued', 'short'))
