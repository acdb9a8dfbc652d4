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
        obs_scaler: {type: ObservationScaler, input: $observation}
        reward_scaler: {type: RewardScaler}
        critic: {type: DiscreteQNetwork, input: $observation, action: $action, hidden: $hidden, activation: $activation, encoder: $encoder, scaler: $obs_scaler, dueling: $dueling}
        target: {type: TargetNetwork, of: $critic, tau: $tau, every: $target_every}
        explore: {type: EpsilonGreedy, action: $action, epsilon: $epsilon}
        warmup: {type: RandomWarmup, action: $action, steps: $warmup_steps}
        bootstrap: {type: GreedyValue, double: $double}
        return_range: $parent.possible
        td_loss: {type: TDLoss, kind: $loss, clip: $return_range, scaler: $reward_scaler}
        critic_optimizer: {type: Adam, of: $critic, lr: $lr, max_grad_norm: 10}
      flows:
        act(obs, greedy=false):
          - greedy_action = critic.best(obs)
          - epsilon_greedy_action = explore(greedy_action, greedy)
          - action = warmup(epsilon_greedy_action)
          - return action
        mode(obs):
          - action = critic.best(obs)
          - return action
        score(obs, action):
          - advantage = critic.advantage(obs, action)
          - return advantage
        value(obs, action):
          - scaled_q = critic.lowest(obs, action)
          - q = reward_scaler.restore(scaled_q)
          - return q
        learn(obs, action, reward, discount, next_obs, weight=1, actor_penalty=0):
          - obs_scaler.calibrate(obs)
          - reward_scaler.calibrate(reward)
          - scaled_reward = reward_scaler(reward)
          - target_values = target(next_obs)
          - online_values = critic(next_obs)
          - next_value = bootstrap(target_values, online_values)
          - q = critic.of(obs, action)
          - critic_loss, td_error = td_loss(q, scaled_reward, discount, next_value, weight)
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
    - augmented_obs = gap(obs)
    - policy_input = normalizer(augmented_obs)
    - return policy_input
events:
  choose:
    at: act
    do:
      - policy_input = see(obs)
      - action = learner.act(policy_input)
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
      - augmented_obs = gap(batch.obs)
      - normalizer.update(augmented_obs)
      - policy_input = normalizer(augmented_obs)
      - next_policy_input = see(batch.next_obs)
      - td_error = learner.learn(policy_input, batch.action, batch.reward, batch.discount, next_policy_input, batch.weight)
      - sampler.update(batch.index, td_error) if $prioritized
