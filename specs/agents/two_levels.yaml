# A manager that sets goals for a worker, on an env with a Gymnasium goal dictionary.
# These params apply to every level. To override one for a single level, set it in that entry: components.top.gamma
params:
  algorithm: ../learners/td3.yaml
  period: 10                   # worker steps per goal
  hidden: [256, 256]
  lr: 3e-4
  tau: 0.005
  batch_size: 128
  gamma: 0.99
  capacity: 200_000
  warmup_steps: 10_000
  updates_per_step: 1

spaces:
  observation: $env.observation_space

components:
  memory:   {type: Replay, capacity: $capacity}
  subgoals: {type: RelativeGoals, observation: $observation, key: observation, dimensions: [0, 1], bound: 10}
  worker:   {use: ../levels/level.yaml, memory: $memory, observation: $observation, goals: $subgoals, attempts: $period,
             algorithm: $algorithm, hidden: $hidden, lr: $lr, tau: $tau, batch_size: $batch_size, gamma: $gamma,
             warmup_steps: $warmup_steps}
  top:      {use: ../levels/hiro.yaml, memory: $memory, observation: $observation, below: $worker,
             goals: {type: TaskGoals, observation: $observation}, reward: {type: TaskReward},
             algorithm: $algorithm, hidden: $hidden, lr: $lr, tau: $tau, batch_size: $batch_size, gamma: $gamma,
             warmup_steps: $warmup_steps}

events:
  choose:
    at: act
    do:
      - worker_done = worker.poll(obs)
      - top_done = top.poll(obs, worker_done)
      - goal, is_new, is_test = top.act(obs, null, top_done, worker_done)
      - action, _, _ = worker.act(obs, goal, is_new, calm=is_test)
      - return action
  remember:
    at: step
    do:
      - memory.add(obs=obs, reward=reward, next_obs=next_obs, worker=worker.state, top=top.state)
  train_worker: {at: {after: $warmup_steps, rate: $updates_per_step}, do: [worker.learn()]}
  train_top:    {at: {after: $warmup_steps, rate: $updates_per_step, per: $period}, do: [top.learn()]}

modes:
  watch:
    events: [choose]
    probes:
      subgoals: {type: SubgoalPaths, levels: [worker]}
