-- End a running job with its result or its error.
if not holds_lease() then return false end
even_when_full()
local job = key('job', given.id)
record_progress()
if given.result then
  redis.call('HSET', job, 'result', given.result, 'summary', given.summary)
  charge(job, #given.result)
  finish(given.id, 'succeeded')
else
  redis.call('HSET', job, 'error', given.error)
  finish(given.id, 'failed')
end
return true
