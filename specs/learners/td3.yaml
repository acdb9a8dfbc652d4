# TD3 (Fujimoto et al. 2018), as a sub-graph. Noise scales are fractions of half the action range.
params:
  hidden: [256, 256]
  activation: relu
  encoder: null                # shared by the actor and the critic, and trained by the critic loss
  lr: 3e-4
  tau: 0.005
  warmup_steps: 0
  noise: 0.1
  loss: squared
  bound: null                  # restricts Q-values to [-bound, 0]

spaces:
  observation: $env.observation_space
  action: $env.action_space

components:
  obs_scaler:       {type: ObservationScaler, input: $observation}
  reward_scaler:    {type: RewardScaler, bound: $bound}
  actor:            {type: DeterministicPolicy, input: $observation, output: $action, hidden: $hidden, activation: $activation,
                     encoder: $encoder, scaler: $obs_scaler}
  critic:           {type: QNetwork, input: $observation, action: $action, hidden: $hidden, activation: $activation,
                     encoder: $encoder, scaler: $obs_scaler, ensemble: 2, bound: $bound}
  actor_target:     {type: TargetNetwork, of: $actor, tau: $tau}
  target:           {type: TargetNetwork, of: $critic, tau: $tau}
  explore:          {type: GaussianNoise, action: $action, std: $noise}
  warmup:           {type: RandomWarmup, action: $action, steps: $warmup_steps}
  smoothing:        {type: GaussianNoise, action: $action, std: 0.2, clip: 0.5}
  delay:            {type: EveryFewCalls, period: 2}
  lowest:           {type: LowestValue}
  return_range:     {type: Chain}      # the identity; agents/her.yaml binds a function that clamps the TD targets
  td_loss:          {type: TDLoss, kind: $loss, bound: $bound, clip: $return_range, scaler: $reward_scaler}
  policy_loss:      {type: DeterministicPolicyLoss}
  critic_optimizer: {type: Adam, of: $critic, lr: $lr}
  actor_optimizer:  {type: Adam, of: $actor, except_for: $encoder, lr: $lr}

state:
  last_noise: $action

flows:
  act(obs, greedy=false):
    - greedy_action = actor(obs)
    - noisy_action, last_noise = explore(greedy_action, last_noise, greedy)
    - action = warmup(noisy_action)
    - return action
  mode(obs):
    - action = actor(obs)
    - return action
  score(obs, action):
    - similarity = actor.closeness(obs, action)
    - return similarity
  value(obs, action):
    - scaled_q = critic.lowest(obs, action)
    - q = reward_scaler.restore(scaled_q)
    - return q
  learn(obs, action, reward, discount, next_obs, weight=1, actor_penalty=0):
    - obs_scaler.calibrate(obs)
    - reward_scaler.calibrate(reward)
    - scaled_reward = reward_scaler(reward)
    - next_action = actor_target(next_obs)
    - smoothed_action = smoothing.perturb(next_action)
    - next_q = target(next_obs, smoothed_action)
    - next_value = lowest(next_q)
    - q = critic(obs, action)
    - critic_loss, td_error = td_loss(q, scaled_reward, discount, next_value, weight)
    - critic_optimizer.minimize(critic_loss)
    - is_actor_due = delay()
    - improve(obs, actor_penalty) if is_actor_due
    - return td_error
  improve(obs, penalty):       # updates the actor and both target networks
    - new_action, cost = actor.with_cost(obs)
    - new_q = critic(obs, new_action)
    - actor_loss = policy_loss(new_q, cost)
    - actor_optimizer.minimize(actor_loss, penalty)
    - actor_target.update()
    - target.update()
