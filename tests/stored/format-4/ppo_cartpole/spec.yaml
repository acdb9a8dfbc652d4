version: 1
env:
  id: CartPole-v1
  count: 2
  max_episode_steps: 14
  vectorized: true
run:
  steps: 90
  eval_every: 0
  eval_episodes: 0
  threads: 1
  log_every: 30
params:
  hidden: [4]
  activation: tanh
  lr: {type: LinearSchedule, start: 0.001, end: 0, steps: 90}
  rollout_steps: 40
  batch_size: 8
  epochs: 10
  gamma: 0.99
  trace_decay: 0.95
  clip: 0.2
  entropy_bonus: 0
spaces:
  observation: $normalizer.output_space
  action: $env.action_space
components:
  normalizer: {type: ObservationNormalizer, input: $env.observation_space}
  scaling: {type: RewardScaling, gamma: $gamma, clip: 10}
  actor: {type: StochasticPolicy, input: $observation, output: $action, hidden: $hidden, activation: $activation, continuous: normal, std_from_state: false, output_gain: 0.01}
  critic: {type: ValueNetwork, input: $observation, hidden: $hidden, activation: $activation, output_gain: 1}
  rollout: {type: Rollout, capacity: $rollout_steps, batch_size: $batch_size, epochs: $epochs}
  estimate: {type: GeneralizedAdvantage, gamma: $gamma, trace_decay: $trace_decay}
  policy_loss: {type: ClippedPolicyLoss, clip: $clip, entropy_bonus: $entropy_bonus}
  value_loss: {type: ValueLoss}
  optimizer: {type: Adam, of: [$actor, $critic], lr: $lr, eps: 1e-05, max_grad_norm: 0.5}
state:
  earned: float
flows:
  learn(obs, action, old_log_prob, advantage, target):
    - log_prob, entropy = actor.log_prob_with_entropy(obs, action)
    - actor_loss, kl, clipped = policy_loss(log_prob, old_log_prob, advantage, entropy)
    - value = critic(obs)
    - critic_loss = value_loss(value, target)
    - optimizer.minimize(actor_loss, critic_loss)
    - log(entropy=entropy)
events:
  choose:
    at: act
    do:
      - policy_input = normalizer(obs)
      - action = actor.sample(policy_input)
      - return action
  remember:
    at: step
    do:
      - earned = scaling.track(earned, reward)
      - rollout.add(obs=obs, action=action, reward=reward, next_obs=next_obs)
  assess:
    at: rollout.full
    do:
      - steps = rollout.steps()
      - policy_input = normalizer(steps.obs)
      - log_prob = actor.log_prob(policy_input, steps.action)
      - normalizer.update(steps.obs, steps.discard)
      - policy_input = normalizer(steps.obs)
      - next_policy_input = normalizer(steps.next_obs)
      - value = critic(policy_input)
      - next_value = critic(next_policy_input)
      - scaled_reward = scaling(steps.reward)
      - advantage, target = estimate(steps, scaled_reward, value, next_value)
      - rollout.deal(obs=policy_input, action=steps.action, log_prob=log_prob, advantage=advantage, target=target)
  train:
    at: rollout.full
    times: $rollout.updates
    do:
      - batch = rollout.draw()
      - learn(batch.obs, batch.action, batch.log_prob, batch.advantage, batch.target)
