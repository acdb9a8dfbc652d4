version: 1
env:
  id: skillwire/Catch-v0
  count: 1
  max_episode_steps: 14
run:
  steps: 90
  eval_every: 0
  eval_episodes: 0
  threads: 1
  log_every: 30
params:
  hidden: [4]
  lr: {type: LinearSchedule, start: 0.001, end: 0.0001, steps: 90}
  tau: 0.02
  batch_size: 8
  gamma: 0.95
  n_step: 3
  capacity: 16
  warmup_steps: 40
  updates_per_step: 0.2
  prioritized: false
  frames: 2
spaces:
  action: $env.action_space
components:
  learner:
    use:
      params:
        hidden: $parent.hidden
        activation: relu
        encoder: $parent.small
        lr: $parent.lr
        tau: $parent.tau
        target_every: 1
        warmup_steps: $parent.warmup_steps
        epsilon: {type: LinearSchedule, start: 1, end: 0.05, steps: 18}
        double: true
        dueling: true
        loss: huber
      spaces:
        observation: $parent.stack.output_space
        action: $parent.action
      components:
        obs_scaler: {type: ObservationScaler, input: $observation}
        reward_scaler: {type: RewardScaler}
        critic: {type: DiscreteQNetwork, input: $observation, action: $action, hidden: $hidden, activation: $activation, encoder: $encoder, scaler: $obs_scaler, dueling: $dueling}
        target: {type: TargetNetwork, of: $critic, tau: $tau, every: $target_every}
        explore: {type: EpsilonGreedy, action: $action, epsilon: $epsilon}
        warmup: {type: RandomWarmup, action: $action, steps: $warmup_steps}
        bootstrap: {type: GreedyValue, double: $double}
        return_range: {type: Chain}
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
  sampler: {type: WindowSampler, of: $memory, length: $n_step, prioritized: $prioritized, beta: {type: LinearSchedule, start: 0.4, end: 1, steps: 90}, frames: $frames}
  returns: {type: NStepReturns, gamma: $gamma}
  gray: {type: Grayscale, input: $env.observation_space}
  stack: {type: FrameStack, input: $gray.output_space, frames: $frames}
  crop: {type: Crop, input: $env.observation_space, top: 2}
  resize: {type: Resize, input: $crop.output_space, size: [16, 16]}
  convolutions: {type: ConvEncoder, input: $resize.output_space, channels: [2], size: 4}
  encoder: {type: Encoder, input: $resize.output_space, body: $convolutions}
  flatten: {type: Flatten, input: $encoder.output_space}
  one_hot: {type: OneHot, input: $env.action_space}
  head: {type: MLP, input: $flatten.output_space, size: 1, hidden: [4]}
  scaling: {type: ActionScaling, action: {type: Box, low: -2, high: 2, shape: [1]}}
  in_range: {type: InRange, dimensions: [0], low: 0.5}
  loss: {type: ValueLoss}
  adamw: {type: AdamW, of: $head, lr: {type: PolynomialSchedule, start: 0.01, end: 0.001, steps: 200}}
  rmsprop: {type: RMSprop, of: $encoder, lr: {type: ExponentialSchedule, start: 0.01, end: 0.001, steps: 200}}
  value: {type: ValueNetwork, input: $scaling.output_space, hidden: [4]}
  sgd: {type: SGD, of: $value, momentum: 0.9, lr: {type: ConstantSchedule, value: 0.01}}
  small: {type: ConvEncoder, input: $stack.output_space, channels: [1, 1], size: 4}
state:
  latest: $stack.output_space
flows:
  prepare(image):
    - frame = gray(image)
    - return frame
events:
  choose:
    at: act
    do:
      - frame = prepare(obs)
      - latest = stack(latest, frame)
      - action = learner.act(latest)
      - return action
  remember:
    at: step
    do:
      - frame = prepare(obs)
      - next_frame = prepare(next_obs)
      - memory.add(obs=frame, action=action, reward=reward, next_obs=next_frame)
  train:
    at: {after: $warmup_steps, rate: $updates_per_step}
    do:
      - window = sampler.sample($batch_size)
      - batch = returns(window)
      - td_error = learner.learn(batch.obs, batch.action, batch.reward, batch.discount, batch.next_obs, batch.weight)
      - sampler.update(batch.index, td_error) if $prioritized
  regress:
    at: step
    do:
      - cropped = crop(obs)
      - resized = resize(cropped)
      - encoded = encoder(resized)
      - features = flatten(encoded)
      - unit = head(features)
      - scaled = scaling(unit)
      - prediction = value(scaled)
      - error = loss(prediction, reward)
      - vector = one_hot(action)
      - is_left = in_range(vector)
      - adamw.minimize(error)
      - log(error=error, is_left=is_left)
  regress_encoder:
    at: step
    do:
      - cropped = crop(obs)
      - resized = resize(cropped)
      - encoded = encoder(resized)
      - unit = head(encoded)
      - prediction = value(unit)
      - error = loss(prediction, reward)
      - rmsprop.minimize(error)
      - sgd.minimize(error)
