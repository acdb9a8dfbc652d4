# One off-policy learner, trained on the env's reward. Extend it with `env`, `run` and hyperparameters.
params:
  algorithm: ../learners/sac.yaml
  hidden: [256, 256]
  lr: 3e-4
  tau: 0.005
  batch_size: 256
  gamma: 0.99
  n_step: 1
  capacity: 1_000_000
  warmup_steps: 1000
  updates_per_step: 1
  prioritized: false

spaces:
  action: $env.action_space

components:
  learner: {use: $algorithm, action: $action, hidden: $hidden, lr: $lr, tau: $tau, warmup_steps: $warmup_steps}
  memory:  {type: Replay, capacity: $capacity}
  sampler: {type: WindowSampler, of: $memory, length: $n_step, prioritized: $prioritized,
            beta: {type: LinearSchedule, start: 0.4, end: 1, steps: 100%}}
  returns: {type: NStepReturns, gamma: $gamma}

events:
  choose:
    at: act
    do:
      - action = learner.act(obs)
      - return action
  remember:
    at: step
    do:
      - memory.add(obs=obs, action=action, reward=reward, next_obs=next_obs)
  train:
    at: {after: $warmup_steps, rate: $updates_per_step}
    do:
      - window = sampler.sample($batch_size)
      - batch = returns(window)
      - td_error = learner.learn(batch.obs, batch.action, batch.reward, batch.discount, batch.next_obs, batch.weight)
      - sampler.update(batch.index, td_error) if $prioritized
