# HIRO with three levels: the top level acts every 16 env steps, and the middle level every 4.
extends: hiro_point_maze.yaml

params: {period: 4}

components:
  subgoals: {bound: 2, threshold: 0.5}
  far_goals: {type: RelativeGoals, observation: $observation, key: observation, dimensions: [0, 1], bound: 8, threshold: 1}
  middle:
    {use: levels/hiro.yaml, name: middle, memory: $memory, below: $worker, goals: $far_goals, attempts: $period,
     algorithm: $algorithm, hidden: $hidden, lr: $lr, tau: $tau, batch_size: $batch_size, gamma: 0.7,
     warmup_steps: $warmup_steps, reward: {scale: 0.2}, fold: {rewards: mean},
     learner: {noise: 0.2, actor: {saturation_cost: 0.001}}}
  top: {below: $middle, gamma: 0.92, reward: {scale: 0.03}}

events:
  choose:
    do:
      - worker_done = worker.poll(obs)
      - middle_done = middle.poll(obs, worker_done)
      - top_done = top.poll(obs, middle_done)
      - far_goal, is_far_new, is_far_test = top.act(obs, null, top_done, middle_done)
      - near_goal, is_near_new, is_near_test = middle.act(obs, far_goal, is_far_new, worker_done, is_far_test)
      - action, _, _ = worker.act(obs, near_goal, is_near_new, calm=is_near_test)
      - return action
  remember:
    do:
      - memory.add(obs=obs, reward=reward, next_obs=next_obs, worker=worker.state, middle=middle.state, top=top.state)
  train_middle: {at: {after: $warmup_steps, rate: $updates_per_step, per: 2}, do: [middle.learn()]}

modes:
  watch: {probes: {subgoals: {levels: [worker, middle]}}}
