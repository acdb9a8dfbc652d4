version: 1
env:
  id: skillwire/PointMaze-v0
  count: 2
  eval_kwargs:
    goal: [0, 16]
  max_episode_steps: 14
run:
  steps: 90
  eval_every: 0
  eval_episodes: 0
  threads: 1
  log_every: 30
params:
  period: 3
  hidden: [4]
  lr: {type: LinearSchedule, start: 0.002, end: 0.0002, steps: 90}
  tau: 0.02
  batch_size: 8
  gamma: 0.95
  capacity: 64
  warmup_steps: 40
  updates_per_step: 0.2
spaces:
  observation: $attach.output_space
components:
  memory: {type: Replay, capacity: $capacity}
  subgoals: {type: RelativeGoals, observation: $env.observation_space, key: observation, dimensions: [0, 1], bound: 5, threshold: 1}
  worker:
    use:
      params:
        name: worker
        attempts: $parent.period
        hidden: $parent.hidden
        lr: $parent.lr
        tau: $parent.tau
        gamma: 0.8
        batch_size: $parent.batch_size
        warmup_steps: $parent.warmup_steps
        prioritized: false
      spaces:
        observation: $parent.observation
        action: $env.action_space
      components:
        memory: $parent.memory
        goals: $parent.subgoals
        view: {type: GoalView, input: $observation, goals: $goals, keys: [observation], critic_keys: [desired_goal, last_goal, last_action]}
        learner:
          use:
            params:
              hidden: $parent.hidden
              activation: relu
              encoder:
              lr: $parent.lr
              tau: $parent.tau
              warmup_steps: $parent.warmup_steps
              noise: 0.1
              loss: squared
              bound:
            spaces:
              observation: $parent.view.output_space
              action: $parent.action
            components:
              obs_scaler: {type: ObservationScaler, input: $observation}
              reward_scaler: {type: RewardScaler, bound: $bound}
              actor: {type: DeterministicPolicy, input: $observation, output: $action, hidden: $hidden, activation: $activation, encoder: $encoder, scaler: $obs_scaler, saturation_cost: 0.001, visible: $parent.parent.worker.view.actor_size}
              critic: {type: QNetwork, input: $observation, action: $action, hidden: $hidden, activation: $activation, encoder: $encoder, scaler: $obs_scaler, ensemble: 2, bound: $bound}
              actor_target: {type: TargetNetwork, of: $actor, tau: $tau}
              target: {type: TargetNetwork, of: $critic, tau: $tau}
              explore: {type: GaussianNoise, action: $action, std: $noise}
              warmup: {type: RandomWarmup, action: $action, steps: $warmup_steps}
              smoothing: {type: GaussianNoise, action: $action, std: 0.2, clip: 0.5}
              delay: {type: EveryFewCalls, period: 2}
              lowest: {type: LowestValue}
              return_range: {type: Chain}
              td_loss: {type: TDLoss, kind: $loss, bound: $bound, clip: $return_range, scaler: $reward_scaler}
              policy_loss: {type: DeterministicPolicyLoss}
              critic_optimizer: {type: Adam, of: $critic, lr: $lr}
              actor_optimizer: {type: Adam, of: $actor, except_for: $encoder, lr: $lr}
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
              improve(obs, penalty):
                - new_action, cost = actor.with_cost(obs)
                - new_q = critic(obs, new_action)
                - actor_loss = policy_loss(new_q, cost)
                - actor_optimizer.minimize(actor_loss, penalty)
                - actor_target.update()
                - target.update()
        patience: {type: Attempts, goals: $goals, limit: $attempts}
        either: {type: AnyOf}
        tester: {type: SubgoalTest}
        spans: {type: Spans, of: $memory, level: $name, longest: $patience.longest, prioritized: $prioritized, beta: {type: LinearSchedule, start: 0.4, end: 1, steps: 90}}
        relabel: {type: Chain}
        reward: {type: DistanceReward, goals: $goals, scale: 0.2}
        fold: {type: FoldSpan, gamma: $gamma}
      state:
        target: $goals.target_space
        tries: int
        renewed: bool
        chose: bool
        choice: $action
        testing: bool
      flows:
        poll(obs, tried=true):
          - tries, is_finished, reached = patience(tries, tried, obs, target)
          - ended = patience.ended(is_finished)
          - log(goals_reached=reached) if ended
          - needs_goal = patience.due(is_finished)
          - return needs_goal
        act(obs, offer, fresh, due=true, calm=false):
          - view.observe(obs)
          - target = goals.target(obs, offer) if fresh
          - tries = patience.restart() if fresh
          - renewed = either(fresh)
          - chose = either(fresh, due)
          - policy_input = view(obs, target)
          - choice = learner.act(policy_input, calm) if chose
          - testing = tester(calm) if chose
          - return choice, chose, testing
        score(obs, aim, action):
          - policy_input = view(obs, aim)
          - action_score = learner.score(policy_input, action)
          - return action_score
        value(obs, aim, action):
          - policy_input = view(obs, aim)
          - q = learner.value(policy_input, action)
          - return q
        prepare(drawn):
          - span = relabel(drawn)
          - rewards, ended = reward(span)
          - batch = fold(span, rewards, ended)
          - policy_input = view(batch.obs, batch.target)
          - next_policy_input = view(batch.next_obs, batch.target)
          - log(reward=batch.reward)
          - return batch, policy_input, next_policy_input
        learn_from(drawn):
          - batch, policy_input, next_policy_input = prepare(drawn)
          - td_error = learner.learn(policy_input, batch.action, batch.reward, batch.discount, next_policy_input, batch.weight)
          - return td_error
        learn():
          - span = spans.sample($batch_size)
          - td_error = learn_from(span)
          - spans.update(span.index, td_error) if $prioritized
  top:
    use:
      params:
        name: top
        attempts: 1
        hidden: $parent.hidden
        lr: $parent.lr
        tau: $parent.tau
        gamma: $parent.gamma
        batch_size: $parent.batch_size
        warmup_steps: $parent.warmup_steps
        prioritized: false
        below: $parent.worker
      spaces:
        observation: $parent.observation
        action: $below.goals.space
      components:
        memory: $parent.memory
        goals: {type: TaskGoals, observation: $parent.observation}
        view: {type: GoalView, input: $observation, goals: $goals, keys: [observation, fingerprint], critic_keys: [last_goal, last_action]}
        learner:
          use:
            params:
              hidden: $parent.hidden
              activation: relu
              encoder:
              lr: $parent.lr
              tau: $parent.tau
              warmup_steps: $parent.warmup_steps
              noise: 0.5
              loss: squared
              bound:
            spaces:
              observation: $parent.view.output_space
              action: $parent.action
            components:
              obs_scaler: {type: ObservationScaler, input: $observation}
              reward_scaler: {type: RewardScaler, bound: $bound}
              actor: {type: DeterministicPolicy, input: $observation, output: $action, hidden: $hidden, activation: $activation, encoder: $encoder, scaler: $obs_scaler, saturation_cost: 0.001, visible: $parent.parent.top.view.actor_size}
              critic: {type: QNetwork, input: $observation, action: $action, hidden: $hidden, activation: $activation, encoder: $encoder, scaler: $obs_scaler, ensemble: 2, bound: $bound, layer_norm: true}
              actor_target: {type: TargetNetwork, of: $actor, tau: $tau}
              target: {type: TargetNetwork, of: $critic, tau: $tau}
              explore: {type: GaussianNoise, action: $action, std: $noise}
              warmup: {type: RandomWarmup, action: $action, steps: $warmup_steps}
              smoothing: {type: GaussianNoise, action: $action, std: 0.2, clip: 0.5}
              delay: {type: EveryFewCalls, period: 2}
              lowest: {type: LowestValue}
              return_range: {type: Chain}
              td_loss: {type: TDLoss, kind: $loss, bound: $bound, clip: $return_range, scaler: $reward_scaler}
              policy_loss: {type: DeterministicPolicyLoss}
              critic_optimizer: {type: Adam, of: $critic, lr: $lr}
              actor_optimizer: {type: Adam, of: $actor, except_for: $encoder, lr: $lr}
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
              improve(obs, penalty):
                - new_action, cost = actor.with_cost(obs)
                - new_q = critic(obs, new_action)
                - actor_loss = policy_loss(new_q, cost)
                - actor_optimizer.minimize(actor_loss, penalty)
                - actor_target.update()
                - target.update()
        patience: {type: Attempts, goals: $goals, limit: $attempts, longest: $below.patience.ticks}
        either: {type: AnyOf}
        tester: {type: SubgoalTest}
        spans: {type: Spans, of: $memory, level: $name, longest: $patience.longest, prioritized: $prioritized, beta: {type: LinearSchedule, start: 0.4, end: 1, steps: 90}, below: $below.name, below_attempts: $below.attempts}
        relabel: {type: OffPolicyCorrection, goals: $below.goals, score: $below.score}
        reward: {type: TaskReward, scale: 0.05}
        fold: {type: FoldSpan, gamma: $gamma}
      state:
        target: $goals.target_space
        tries: int
        renewed: bool
        chose: bool
        choice: $action
        testing: bool
      flows:
        poll(obs, tried=true):
          - tries, is_finished, reached = patience(tries, tried, obs, target)
          - ended = patience.ended(is_finished)
          - log(goals_reached=reached) if ended
          - needs_goal = patience.due(is_finished)
          - return needs_goal
        act(obs, offer, fresh, due=true, calm=false):
          - view.observe(obs)
          - target = goals.target(obs, offer) if fresh
          - tries = patience.restart() if fresh
          - renewed = either(fresh)
          - chose = either(fresh, due)
          - policy_input = view(obs, target)
          - choice = learner.act(policy_input, calm) if chose
          - testing = tester(calm) if chose
          - return choice, chose, testing
        score(obs, aim, action):
          - policy_input = view(obs, aim)
          - action_score = learner.score(policy_input, action)
          - return action_score
        value(obs, aim, action):
          - policy_input = view(obs, aim)
          - q = learner.value(policy_input, action)
          - return q
        prepare(drawn):
          - span = relabel(drawn)
          - rewards, ended = reward(span)
          - batch = fold(span, rewards, ended)
          - policy_input = view(batch.obs, batch.target)
          - next_policy_input = view(batch.next_obs, batch.target)
          - log(reward=batch.reward)
          - return batch, policy_input, next_policy_input
        learn_from(drawn):
          - batch, policy_input, next_policy_input = prepare(drawn)
          - td_error = learner.learn(policy_input, batch.action, batch.reward, batch.discount, next_policy_input, batch.weight)
          - return td_error
        learn():
          - span = spans.sample($batch_size)
          - td_error = learn_from(span)
          - spans.update(span.index, td_error) if $prioritized
  fingerprint: {type: Fingerprint, steps: 90}
  attach: {type: Attach, input: $env.observation_space, parts: {fingerprint: $fingerprint.output_space, last_goal: $subgoals.space, last_action: $env.action_space}}
  aligned: {type: AlignedSpans, of: [$worker.spans, $top.spans]}
state:
  sensed: $observation
flows:
  sense(obs):
    - progress = fingerprint()
    - augmented_obs = attach(obs, fingerprint=progress, last_goal=top.choice, last_action=worker.choice)
    - return augmented_obs
events:
  choose:
    at: act
    do:
      - sensed = sense(obs)
      - worker_done = worker.poll(sensed)
      - top_done = top.poll(sensed, worker_done)
      - goal, is_new, is_test = top.act(sensed, null, top_done, worker_done)
      - action, _, _ = worker.act(sensed, goal, is_new, calm=is_test)
      - return action
  remember:
    at: step
    do:
      - augmented_next_obs = sense(next_obs)
      - memory.add(obs=sensed, reward=reward, next_obs=augmented_next_obs, worker=worker.state, top=top.state)
  train_worker:
    at: {after: $warmup_steps, rate: $updates_per_step}
    do:
      - worker.learn()
  train_top:
    at: {after: $warmup_steps, rate: $updates_per_step, per: 2}
    do:
      - top.learn()
  train_aligned:
    at: {after: 40, rate: 0.1}
    do:
      - spans = aligned.sample(8)
      - worker.learn_from(spans.worker)
modes:
  watch:
    events: [choose]
    probes:
      subgoals: {type: SubgoalPaths, levels: [worker]}
