-- Store a running job's progress, and its checkpoint if there is a new one.
if not holds_lease() then return false end
even_when_full()
record_progress()
if given.batch then announce(given.id) end
return true
