-- Asks whether this user may do all that locks.lua does, since a script that is stopped halfway
-- could leave a lock without an expiry. Gives the first thing that is denied, else 7 for a server
-- that can tell (Redis 7 and later) and 6 for an older one.

if not redis.acl_check_cmd then return 6 end

local key, cluster = ARGV[1], ARGV[2] == '1'
local needs = {
  {'EVALSHA', 'x', 0}, {'WAIT', 0, 0}, {'PING'}, {'TIME'}, {'SCAN', 0}, {'PUBSUB', 'NUMSUB'},
  {'UNSUBSCRIBE'}, {'EXISTS', key}, {'GET', key}, {'SET', key, 0}, {'DEL', key},
  {'PEXPIRE', key, 0}, {'PTTL', key}, {'HSET', key, 0, 0}, {'HGET', key, 0}, {'HDEL', key, 0},
  {'HEXISTS', key, 0}, {'HLEN', key}, {'HKEYS', key}, {'HGETALL', key}, {'ZADD', key, 0, 0},
  {'ZREM', key, 0}, {'ZSCORE', key, 0}, {'ZRANGE', key, 0, 0},
  {'PUBLISH', 'holdfast_client:', 0}, {'SUBSCRIBE', 'holdfast_watch:'},
}
for _, channel in ipairs({'redisson_lock__channel:', 'redisson_rwlock:'}) do
  needs[#needs + 1] = {'PUBLISH', channel .. key, 0}
  if cluster then
    needs[#needs + 1] = {'SPUBLISH', channel .. key, 0}
    needs[#needs + 1] = {'SSUBSCRIBE', channel .. key}
  end
end
if cluster then
  for _, need in ipairs({{'ASKING'}, {'SUNSUBSCRIBE'}, {'PUBSUB', 'SHARDNUMSUB'}}) do
    needs[#needs + 1] = need
  end
end

for _, need in ipairs(needs) do
  if not redis.acl_check_cmd(unpack(need)) then
    return type(need[2]) == 'string' and need[1] .. ' ' .. need[2] or need[1]
  end
end
return 7
