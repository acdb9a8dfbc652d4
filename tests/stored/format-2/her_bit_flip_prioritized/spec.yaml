version: 1
env:
  id: skillwire/BitFlip-v0
  kwargs:
    bits: 3
  count: 2
  max_episode_steps: 14
  remote: process
run:
  steps: 90
  eval_every: 0
  eval_episodes: 0
  threads: 1
  log_every: 30
params:
  hidden: [4]
  lr: {type: LinearSchedule, start: 0.002, end: 0.0002, steps: 90}
  tau: 0.02
  batch_size: 8
  gamma: 0.95
  n_step: 1
  capacity: 64
  warmup_steps: 40
  updates_per_step: 0.2
  prioritized: true
  strategy: future
  relabel_share: 0.8
spaces:
  action: $env.action_space
components:
  learner:
    use:
      params:
        hidden: $parent.hidden
        activation: relu
        encoder:
        lr: $parent.lr
        tau: $parent.tau
        target_every: 1
        warmup_steps: $parent.warmup_steps
        epsilon: {type: LinearSchedule, start: 1, end: 0.05, steps: 18}
        double: true
        dueling: true
        loss: squared
      spaces:
        observation: $parent.normalizer.output_space
        action: $parent.action
      components:
        critic: {type: DiscreteQNetwork, input: $observation, action: $action, hidden: $hidden, activation: $activation, encoder: $encoder, dueling: $dueling}
        target: {type: TargetNetwork, of: $critic, tau: $tau, every: $target_every}
        explore: {type: EpsilonGreedy, action: $action, epsilon: $epsilon}
        warmup: {type: RandomWarmup, action: $action, steps: $warmup_steps}
        bootstrap: {type: GreedyValue, double: $double}
        td_loss: {type: TDLoss, kind: $loss, clip: $parent.possible}
        critic_optimizer: {type: Adam, of: $critic, lr: $lr, max_grad_norm: 10}
      flows:
        act(obs, greedy=false):
          - best = critic.best(obs)
          - explored = explore(best, greedy)
          - action = warmup(explored)
          - return action
        mode(obs):
          - action = critic.best(obs)
          - return action
        score(obs, action):
          - advantage = critic.advantage(obs, action)
          - return advantage
        value(obs, action):
          - q = critic.lowest(obs, action)
          - return q
        learn(obs, action, reward, discount, next_obs, weight=1, actor_penalty=0):
          - target_values = target(next_obs)
          - online_values = critic(next_obs)
          - next_value = bootstrap(target_values, online_values)
          - q = critic.of(obs, action)
          - critic_loss, td_error = td_loss(q, reward, discount, next_value, weight)
          - critic_optimizer.minimize(critic_loss, actor_penalty)
          - target.update()
          - return td_error
  memory: {type: Replay, capacity: $capacity}
  sampler: {type: HindsightSampler, of: $memory, make_env: $env.make, strategy: $strategy, share: $relabel_share, length: $n_step, prioritized: $prioritized, beta: {type: LinearSchedule, start: 0.4, end: 1, steps: 90}}
  returns: {type: NStepReturns, gamma: $gamma}
  gap: {type: GoalGap, input: $env.observation_space}
  normalizer: {type: ObservationNormalizer, input: $gap.output_space, clip: 5}
  possible: {type: ReturnRange, gamma: $gamma}
flows:
  see(obs):
    - whole = gap(obs)
    - seen = normalizer(whole)
    - return seen
events:
  choose:
    at: act
    do:
      - seen = see(obs)
      - action = learner.act(seen)
      - return action
  remember:
    at: step
    do:
      - memory.add(obs=obs, action=action, reward=reward, next_obs=next_obs, info=info)
  train:
    at: {after: $warmup_steps, rate: $updates_per_step}
    do:
      - window = sampler.sample($batch_size)
      - possible.observe(window.reward)
      - batch = returns(window)
      - whole = gap(batch.obs)
      - normalizer.update(whole)
      - seen = normalizer(whole)
      - next_seen = see(batch.next_obs)
      - td_error = learner.learn(seen, batch.action, batch.reward, batch.discount, next_seen, batch.weight)
      - sampler.update(batch.index, td_error) if $prioritized
