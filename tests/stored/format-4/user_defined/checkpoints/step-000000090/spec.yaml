version: 1
imports: [code/mine.py]
env:
  id: mine:RandomWalk-v0
  count: 2
  wrappers: [NormalizeReward]
  max_episode_steps: 14
run:
  steps: 90
  eval_every: 0
  eval_episodes: 0
  threads: 1
  log_every: 30
params:
  hidden: [4]
  lr: 0.001
  tau: 0.005
  batch_size: 8
  gamma: 0.99
  n_step: 1
  capacity: 64
  warmup_steps: 40
  updates_per_step: 0.2
  prioritized: true
spaces:
  action: $env.action_space
components:
  learner:
    use:
      params:
        hidden: $parent.hidden
        activation: relu
        encoder: $parent.features
        lr: $parent.lr
        tau: $parent.tau
        warmup_steps: $parent.warmup_steps
      spaces:
        observation: $env.observation_space
        action: $parent.action
      components:
        obs_scaler: {type: ObservationScaler, input: $observation}
        reward_scaler: {type: RewardScaler}
        actor: {type: StochasticPolicy, input: $observation, output: $action, hidden: $hidden, activation: $activation, encoder: $encoder, scaler: $obs_scaler, pathwise: true}
        critic: {type: QNetwork, input: $observation, action: $action, hidden: $hidden, activation: $activation, encoder: $encoder, scaler: $obs_scaler, ensemble: 2}
        target: {type: TargetNetwork, of: $critic, tau: $tau}
        warmup: {type: RandomWarmup, action: $action, steps: $warmup_steps}
        temperature: {type: EntropyTemperature, action: $action}
        soft_value: {type: SoftValue}
        td_loss: {type: TDLoss, scaler: $reward_scaler}
        policy_loss: {type: SoftPolicyLoss}
        critic_optimizer: {type: DampedAdam, of: $parent.learner.critic}
        actor_optimizer: {type: Adam, of: [$actor, $temperature], except_for: $encoder, lr: $lr}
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
  memory: {type: Replay, capacity: $capacity}
  sampler: {type: CountingSampler, of: $memory, prioritized: true, length: $n_step}
  returns: {type: NStepReturns, gamma: $gamma}
  bonus: {type: VisitBonus, temperature: 2}
  history: {type: RewardHistory}
  features: {type: Features, input: $env.observation_space}
events:
  choose:
    at: act
    do:
      - proposed = learner.act(obs)
      - action = bonus(proposed)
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
  record:
    at: step
    do:
      - bonus.record(next_obs)
      - recent = history.add(reward)
      - log(recent=recent)
