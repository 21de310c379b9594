-- End a job now. Its worker, if it has one, finds the lease gone and stops.
local job = key('job', given.id)
if field(job, 'owner') ~= given.owner or field(job, 'finished_at') then return end
even_when_full()
finish(given.id, 'canceled')
