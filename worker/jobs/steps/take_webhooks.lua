-- One turn of a sender: settle its tries that have ended, keep those under way, and take more that are due.
-- Returns the ids that it has taken. Until `lease_ms` from now, no other sender takes them.
local receivers = redis.call('SMEMBERS', key('receivers'))
if #receivers == 0 then return {} end
even_when_full()
local lease, taken, busy = now + given.lease_ms, {}, {}

for id, outcome in pairs(cjson.decode(given.outcomes)) do
  local notice = key('webhook', id)
  local receiver = field(notice, 'receiver')
  if receiver then -- or else another sender has settled it
    local due, age = key('webhooks', receiver), now - field(notice, 'finished_at')
    if outcome == 'under_way' then
      redis.call('ZADD', due, lease, id)
      busy[receiver] = (busy[receiver] or 0) + 1
    elseif outcome == 'failed' and age < tonumber(given.give_up_ms) then
      -- The pause is a quarter of the time so far: short after a restart, and long in a long outage.
      redis.call('ZADD', due, now + math.floor(math.min(math.max(age / 4, 1000), 3600000)), id)
    else
      count(outcome == 'delivered' and 'webhooks:delivered' or 'webhooks:abandoned', 1)
      charge(notice, 0 - field(notice, 'size'))
      redis.call('ZREM', due, id)
      redis.call('DEL', notice)
    end
  end
end

for _, receiver in ipairs(receivers) do
  local due, room = key('webhooks', receiver), given.at_once - (busy[receiver] or 0)
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', due, '-inf', now, 'LIMIT', 0, math.max(room, 0))) do
    redis.call('ZADD', due, lease, id)
    table.insert(taken, id)
  end
  if redis.call('EXISTS', due) == 0 then redis.call('SREM', key('receivers'), receiver) end
end
return taken
