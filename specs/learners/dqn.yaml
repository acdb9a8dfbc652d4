# DQN (Mnih et al. 2015), as a sub-graph. For hard target updates, set `tau` to 1 and `target_every` to their period.
params:
  hidden: [256, 256]
  activation: relu
  encoder: null                # null lets the critic build its default encoder
  lr: 3e-4
  tau: 0.005
  target_every: 1
  warmup_steps: 0
  epsilon: {type: LinearSchedule, start: 1, end: 0.05, steps: 20%}
  double: false
  dueling: false
  loss: huber

spaces:
  observation: $env.observation_space
  action: $env.action_space

components:
  obs_scaler:       {type: ObservationScaler, input: $observation}
  reward_scaler:    {type: RewardScaler}
  critic:           {type: DiscreteQNetwork, input: $observation, action: $action, hidden: $hidden, activation: $activation,
                     encoder: $encoder, scaler: $obs_scaler, dueling: $dueling}
  target:           {type: TargetNetwork, of: $critic, tau: $tau, every: $target_every}
  explore:          {type: EpsilonGreedy, action: $action, epsilon: $epsilon}
  warmup:           {type: RandomWarmup, action: $action, steps: $warmup_steps}
  bootstrap:        {type: GreedyValue, double: $double}
  return_range:     {type: Chain}      # the identity; agents/her.yaml binds a function that clamps the TD targets
  td_loss:          {type: TDLoss, kind: $loss, clip: $return_range, scaler: $reward_scaler}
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
