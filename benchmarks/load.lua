-- For wrk: posts the lines of a file in turn, and prints how many answers it got and how many of them block.

local requests, turn, threads = {}, 0, {}
answers, blocks = 0, 0

function setup(thread) threads[#threads + 1] = thread end

function init(arguments)
  for body in io.lines(arguments[1]) do requests[#requests + 1] = wrk.format("POST", nil, nil, body) end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function response(status, _, body)
  if status == 200 and body:find('"verdict"', 1, true) then answers = answers + 1 end
  if body:find('"block"', 1, true) then blocks = blocks + 1 end
end

function done(summary)
  print(summary.requests, threads[1]:get("answers"), threads[1]:get("blocks"), summary.duration / 1e6)
end
