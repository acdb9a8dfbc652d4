version: 1
env:
  id: CartPole-v1
  count: 2
  max_episode_steps: 14
run:
  steps: 90
  eval_every: 0
  eval_episodes: 0
  threads: 1
  log_every: 30
params:
  hidden: [4]
  lr: {type: LinearSchedule, start: 0.002, end: 0.0001, steps: 90}
  tau: 0.02
  batch_size: 8
  gamma: 0.99
  n_step: 1
  capacity: 64
  warmup_steps: 40
  updates_per_step: 0.2
  prioritized: false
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
        warmup_steps: $parent.warmup_steps
      spaces:
        observation: $env.observation_space
        action: $parent.action
      components:
        actor: {type: StochasticPolicy, input: $observation, output: $action, hidden: $hidden, activation: $activation, encoder: $encoder}
        critic: {type: DiscreteQNetwork, input: $observation, action: $action, hidden: $hidden, activation: $activation, encoder: $encoder, ensemble: 2}
        target: {type: TargetNetwork, of: $critic, tau: $tau}
        warmup: {type: RandomWarmup, action: $action, steps: $warmup_steps}
        temperature: {type: EntropyTemperature, action: $action}
        soft_value: {type: SoftValue}
        td_loss: {type: TDLoss}
        policy_loss: {type: SoftPolicyLoss}
        critic_optimizer: {type: Adam, of: $critic, lr: $lr}
        actor_optimizer: {type: Adam, of: [$actor, $temperature], except_for: $encoder, lr: $lr}
        over_actions: {type: OverActions}
      flows:
        act(obs, greedy=false):
          - sampled = actor.sample(obs, greedy)
          - action = warmup(sampled)
          - return action
        mode(obs):
          - action = actor.mode(obs)
          - return action
        score(obs, action):
          - log_prob = actor.log_prob(obs, action)
          - return log_prob
        value(obs, action):
          - q = critic.lowest(obs, action)
          - return q
        learn(obs, action, reward, discount, next_obs, weight=1, actor_penalty=0):
          - alpha = temperature()
          - next_log_probs = actor.all_log_probs(next_obs)
          - next_values = target(next_obs)
          - next_q, next_log_prob = over_actions(next_values, next_log_probs)
          - next_value = soft_value(next_q, next_log_prob, alpha)
          - q = critic.of(obs, action)
          - critic_loss, td_error = td_loss(q, reward, discount, next_value, weight)
          - critic_optimizer.minimize(critic_loss)
          - log_probs = actor.all_log_probs(obs)
          - values = critic(obs)
          - new_q, log_prob = over_actions(values, log_probs)
          - actor_loss = policy_loss(new_q, log_prob, alpha)
          - temperature_loss, entropy = temperature.loss(log_prob)
          - actor_optimizer.minimize(actor_loss, temperature_loss, actor_penalty)
          - target.update()
          - return td_error
  memory: {type: Replay, capacity: $capacity}
  sampler: {type: WindowSampler, of: $memory, length: $n_step, prioritized: $prioritized, beta: {type: LinearSchedule, start: 0.4, end: 1, steps: 90}}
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
