# Soft Actor-Critic (Haarnoja et al. 2018), as a sub-graph.
# The parent spec binds the spaces and schedules the flows.
params:
  hidden: [256, 256]
  activation: relu
  encoder: null                # shared by the actor and the critic, and trained by the critic loss
  lr: 3e-4
  tau: 0.005
  warmup_steps: 0

spaces:
  observation: $env.observation_space
  action: $env.action_space

components:
  obs_scaler:       {type: ObservationScaler, input: $observation}
  reward_scaler:    {type: RewardScaler}
  actor:            {type: StochasticPolicy, input: $observation, output: $action, hidden: $hidden, activation: $activation,
                     encoder: $encoder, scaler: $obs_scaler, pathwise: true}
  critic:           {type: QNetwork, input: $observation, action: $action, hidden: $hidden, activation: $activation,
                     encoder: $encoder, scaler: $obs_scaler, ensemble: 2}
  target:           {type: TargetNetwork, of: $critic, tau: $tau}
  warmup:           {type: RandomWarmup, action: $action, steps: $warmup_steps}
  temperature:      {type: EntropyTemperature, action: $action}
  soft_value:       {type: SoftValue}
  td_loss:          {type: TDLoss, scaler: $reward_scaler}
  policy_loss:      {type: SoftPolicyLoss}
  critic_optimizer: {type: Adam, of: $critic, lr: $lr}
  actor_optimizer:  {type: Adam, of: [$actor, $temperature], except_for: $encoder, lr: $lr}

flows:
  act(obs, greedy=false):
    - sampled_action = actor.sample(obs, greedy)
    - action = warmup(sampled_action)
    - return action
  mode(obs):
    - action = actor.mode(obs)
    - return action
  score(obs, action):
    - log_prob = actor.log_prob(obs, action)
    - return log_prob
  value(obs, action):
    - scaled_q = critic.lowest(obs, action)
    - q = reward_scaler.restore(scaled_q)
    - return q
  learn(obs, action, reward, discount, next_obs, weight=1, actor_penalty=0):
    - obs_scaler.calibrate(obs)
    - reward_scaler.calibrate(reward)
    - scaled_reward = reward_scaler(reward)
    - alpha = temperature()
    - next_action, next_log_prob = actor.sample_with_log_prob(next_obs)
    - next_q = target(next_obs, next_action)
    - next_value = soft_value(next_q, next_log_prob, alpha)
    - q = critic(obs, action)
    - critic_loss, td_error = td_loss(q, scaled_reward, discount, next_value, weight)
    - critic_optimizer.minimize(critic_loss)
    - new_action, log_prob = actor.sample_with_log_prob(obs)
    - new_q = critic(obs, new_action)
    - actor_loss = policy_loss(new_q, log_prob, alpha)
    - temperature_loss, entropy = temperature.loss(log_prob)
    - actor_optimizer.minimize(actor_loss, temperature_loss, actor_penalty)
    - target.update()
    - return td_error
