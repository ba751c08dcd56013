-- wrk sends the requests of a file in turn. Each is a line with its length, and then its bytes.
-- Wherever a request has the text {request-id}, it gets a new id of the shape of a UUID.
local requests, sent = {}, 0

function init(arguments)
  local file = assert(io.open(arguments[1], "rb"))
  for length in file:lines() do
    local whole = file:read(tonumber(length))
    local first, last = whole:find("{request-id}", 1, true)
    if first then
      requests[#requests + 1] = {before = whole:sub(1, first - 1), after = whole:sub(last + 1)}
    else
      requests[#requests + 1] = {whole = whole}
    end
  end
end

function request()
  sent = sent + 1
  local chosen = requests[sent % #requests + 1]
  if chosen.whole then
    return chosen.whole
  end
  local id = string.format("%08x-51c2-4e0b-9a7d-%012x", math.random(0, 0x7fffffff), sent)
  return chosen.before .. id .. chosen.after
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format('{"rate": %f, "median": %f, "p99": %f, "failed": %d}',
    summary.requests / summary.duration * 1e6,
    latency:percentile(50) / 1e3,
    latency:percentile(99) / 1e3,
    errors.status + errors.connect + errors.read + errors.write))
end
