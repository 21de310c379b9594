-- End a running job with its result, the file that holds its result, or its error.
if not holds_lease() or (given.file and not is_being_written(given.file)) then return false end
even_when_full()
local job = key('job', given.id)
record_progress()
if given.summary then
  if given.file then attach_file(job, given.file, given.size) else redis.call('HSET', job, 'result', given.result) end
  redis.call('HSET', job, 'summary', given.summary)
  charge(job, given.size)
  finish(given.id, 'succeeded')
else
  redis.call('HSET', job, 'error', given.error)
  finish(given.id, 'failed')
end
return true
